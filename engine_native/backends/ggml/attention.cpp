// Rotary attention: a step's keys and values go into the cache, then its queries read it.
#include "backends/ggml/lowering.h"

namespace edge0::ggml {
namespace {

class AttentionLowering {
 public:
  AttentionLowering(const op::Attention& attention, const Operation& operation, Lowering& g)
      : g(g),
        op_(attention),
        size_(attention.head_size),
        padded_(padded_head(size_)),
        width_(padded_ * attention.key_heads),
        queries_(g[operation.inputs[0]]),
        keys_(g[operation.inputs[1]]),
        values_(g[operation.inputs[2]]) {
    if (operation.inputs.size() < 4) return;
    rotation_ = &std::get<op::Rotation>(g.layout.graph.producer(operation.inputs[3]).kind);
  }

  ggml_tensor* result() {
    ggml_tensor* attended = is_one_plain_row() ? attend_to_row() : attend_to_rows();
    if (padded_ > size_) attended = trimmed(g.heads(attended, size_, op_.heads, 0, padded_));
    if (!op_.gated) return attended;
    ggml_tensor* gates = trimmed(g.heads(queries_, size_, op_.heads, size_, 2 * size_));
    return ggml_mul(g, ggml_sigmoid(g, gates), attended);
  }

 private:
  bool is_one_plain_row() const {
    const auto adjoin = [](const ggml_tensor* a, const ggml_tensor* b) {
      return a->view_src && a->view_src == b->view_src &&
             a->view_offs + ggml_nbytes(a) == b->view_offs;
    };
    return g.step.rows() == 1 && padded_ == size_ && !op_.gated && !op_.query_norm &&
           !op_.key_norm && adjoin(queries_, keys_) && adjoin(keys_, values_);
  }

  // The queries, keys and values are one row, which nothing else reads. So one kernel can turn the
  // first two in place, and one can store the last two.
  ggml_tensor* attend_to_row() {
    if (rotation_) {
      g.emit(turned(g.heads(queries_, size_, op_.heads + op_.key_heads), ggml_rope_ext_inplace));
    }
    store(g.heads(keys_, 2 * width_, 1), 0);
    return ggml_reshape_1d(g, attend(g.batches()[0], g.heads(queries_, size_, op_.heads)),
                           size_ * op_.heads);
  }

  // Fused: RMS_NORM, MUL, ROPE, and for the keys also VIEW, SET_ROWS.
  ggml_tensor* attend_to_rows() {
    const int stride = op_.gated ? 2 * size_ : size_;
    ggml_tensor* queries =
        g.emit(prepared(g.heads(queries_, size_, op_.heads, 0, stride), op_.query_norm));
    ggml_tensor* keys = prepared(g.heads(keys_, size_, op_.key_heads), op_.key_norm);
    ggml_tensor* values = padded(g.heads(values_, size_, op_.key_heads));
    store(keys, 0);
    store(values, width_);
    return g.by_part(g.batches(), padded_ * op_.heads,
                     [&](const Part& part) { return attend(part, queries); });
  }

  ggml_tensor* prepared(ggml_tensor* heads, const TensorRef& norm) {
    if (norm) heads = g.normalize(heads, norm, op_.epsilon);
    return padded(rotation_ ? turned(heads, ggml_rope_ext) : heads);
  }

  ggml_tensor* turned(ggml_tensor* heads, decltype(&ggml_rope_ext) rope) {
    ggml_tensor* divisors = rotation_->divisors ? g.weight(rotation_->divisors) : nullptr;
    const int mode = op_.interleaved ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
    return rope(g, heads, g.positions(), divisors, rotation_->width, mode, g.layout.capacity(),
                rotation_->base, rotation_->scale, /*ext_factor=*/0, /*attn_factor=*/1,
                /*beta_fast=*/1, /*beta_slow=*/1);
  }

  ggml_tensor* padded(ggml_tensor* heads) {
    return padded_ == size_ ? heads : ggml_pad(g, g.contiguous(heads), padded_ - size_, 0, 0, 0);
  }

  ggml_tensor* trimmed(ggml_tensor* heads) {
    return ggml_cont_2d(g, heads, size_ * op_.heads, g.step.rows());
  }

  // Some columns of every position in every replica.
  ggml_tensor* cache(int column, int64_t width) {
    const int64_t positions = int64_t{g.units().count} * g.layout.options.step_segments;
    return g.at(g.unit(0, 0) + column * sizeof(ggml_fp16_t), GGML_TYPE_F16, {width, positions, 1},
                {g.units().bytes, 0});
  }

  void store(ggml_tensor* heads, int column) {
    const int64_t width = heads->ne[0] * heads->ne[1];
    ggml_tensor* rows = ggml_view_2d(g, heads, width, g.step.rows(), heads->nb[2], 0);
    g.emit(ggml_set_rows(g, cache(column, width), rows, g.cache_rows(op_.window)));
  }

  // The last axis is the part's segments.
  ggml_tensor* attend(const Part& part, ggml_tensor* queries) {
    ggml_tensor* mask = g.mask(part, op_.window);
    const int64_t span = mask->ne[0];
    const size_t replica_bytes = g.units().count * g.units().bytes;
    const auto cached = [&](int column) {
      return ggml_view_4d(g, cache(column, width_), padded_, span, op_.key_heads, part.segments,
                          g.units().bytes, padded_ * sizeof(ggml_fp16_t), replica_bytes,
                          g.step.seat(*part.first).replica * replica_bytes);
    };
    queries = g.rows_of(part, queries, 2);
    queries = part.segments == 1 ? ggml_permute(g, queries, 0, 2, 1, 3)
                                 : ggml_permute(g, queries, 0, 2, 3, 1);
    mask = ggml_reshape_4d(g, mask, span, part.first->rows, 1, part.segments);
    ggml_tensor* attended = ggml_flash_attn_ext(g, queries, cached(0), cached(width_), mask,
                                                op_.scale, /*max_bias=*/0, /*logit_softcap=*/0);
    ggml_prec_set_acc(attended, GGML_PREC_F32);
    return attended;
  }

  Lowering& g;
  const op::Attention& op_;
  const op::Rotation* rotation_ = nullptr;
  int size_, padded_;
  int width_;  // of a position's keys in the cache
  ggml_tensor *queries_, *keys_, *values_;
};

}  // namespace

Results lower(const op::Attention& attention, const Operation& operation, Lowering& g) {
  return {AttentionLowering(attention, operation, g).result()};
}

// GGML's ROPE works out the angles itself.
Results lower(const op::Rotation&, const Operation&, Lowering&) { return {}; }

}  // namespace edge0::ggml
