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
        padded_values_(padded_ == kLatentKeys ? kLatentValues : padded_),
        width_(padded_ * attention.key_heads),
        owner_(attention.source < 0 ? g.layout.graph.index_of(operation) : attention.source),
        skips_rows_(operation.inputs[0].outputs_only && g.step.is_prefill()),
        queries_(g[operation.inputs[0]]) {
    const size_t stored = attention.stored_inputs();
    if (stored > 0) keys_ = g[operation.inputs[1]];
    if (stored > 1) values_ = g[operation.inputs[2]];
    if (operation.inputs.size() == 1 + stored) return;
    const Operation& rotation = g.layout.graph.producer(operation.inputs.back());
    rotation_ = &std::get<op::Rotation>(rotation.kind);
    divisors_ = divisors_of(rotation);
  }

  // Masks and positions are for all of a step's tokens, so those without a query borrow one.
  ggml_tensor* result() {
    if (!skips_rows_) return for_all_tokens();
    queries_ = ggml_get_rows(g, queries_, g.nearest_outputs());
    return ggml_get_rows(g, for_all_tokens(), g.output_rows());
  }

 private:
  ggml_tensor* for_all_tokens() {
    const int size = op_.value_size();
    ggml_tensor* attended = is_one_plain_row() ? attend_to_row() : attend_to_rows();
    if (padded_values_ > size)
      attended = trimmed(g.heads(attended, size, op_.heads, 0, padded_values_));
    if (!op_.gated) return attended;
    ggml_tensor* gates = trimmed(g.heads(queries_, size_, op_.heads, size_, 2 * size_));
    return ggml_mul(g, ggml_sigmoid(g, gates), attended);
  }

  // GGML's own ramp begins and ends at whole pairs, so ours comes as divisors.
  ggml_tensor* divisors_of(const Operation& operation) {
    if (!rotation_->ramp) {
      const TensorRef& divisors = rotation_->divisors_for(g.layout.options.context);
      return divisors ? g.weight(divisors) : nullptr;
    }
    return g.floats(operation, rotation_->width / 2, 1,
                    [rotation = rotation_](const Step&, float* out) {
                      for (int pair = 0; pair < rotation->width / 2; ++pair)
                        out[pair] = 1 / rotation->scale_of(pair);
                    });
  }

  bool is_one_plain_row() const {
    const auto adjoin = [](const ggml_tensor* a, const ggml_tensor* b) {
      return a->view_src && a->view_src == b->view_src &&
             a->view_offs + ggml_nbytes(a) == b->view_offs;
    };
    return g.step.rows() == 1 && padded_ == size_ && !op_.gated && !op_.query_norm &&
           !op_.key_norm && values_ && !op_.normed_values && !op_.sharpening &&
           adjoin(queries_, keys_) && adjoin(keys_, values_);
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
    ggml_tensor* queries = prepared(g.heads(queries_, size_, op_.heads, 0, stride), op_.query_norm);
    if (op_.sharpening) {
      ggml_tensor* factors = ggml_scale_bias(g, g.periods_logs(op_), op_.sharpening, 1);
      queries = ggml_mul(g, queries, ggml_reshape_3d(g, factors, 1, 1, g.step.rows()));
    }
    // On Hopper, kernels start before the one ahead has ended, and attention right after ROPE
    // reads its queries too early. Storing keys keeps the two apart; else a copy has to.
    if (!keys_ && padded_ == size_) queries = ggml_pad(g, queries, 0, 0, 0, 0);
    g.emit(queries);
    if (keys_) store(prepared(g.heads(keys_, size_, op_.key_heads), op_.key_norm), 0);
    if (values_) {
      ggml_tensor* values = g.heads(values_, size_, op_.key_heads);
      store(padded(op_.normed_values ? g.normalize(values, nullptr, op_.epsilon) : values), width_);
    }
    return g.by_part(g.batches(), padded_values_ * op_.heads,
                     [&](const Part& part) { return attend(part, queries); });
  }

  ggml_tensor* prepared(ggml_tensor* heads, const TensorRef& norm) {
    if (norm) heads = g.normalize(heads, norm, op_.epsilon);
    return padded(rotation_ ? turned(heads, ggml_rope_ext) : heads);
  }

  ggml_tensor* turned(ggml_tensor* heads, decltype(&ggml_rope_ext) rope) {
    const int mode = op_.interleaved ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
    const float scale = rotation_->ramp ? 1 : rotation_->scale;
    heads = rope(g, heads, g.positions(), divisors_, rotation_->width, mode, g.layout.capacity(),
                 rotation_->base, scale, /*ext_factor=*/0, rotation_->magnitude,
                 /*beta_fast=*/1, /*beta_slow=*/1);
    return op_.latent_size ? ggml_rope_set_offset(heads, op_.latent_size) : heads;
  }

  ggml_tensor* padded(ggml_tensor* heads) {
    return padded_ == size_ ? heads : ggml_pad(g, g.contiguous(heads), padded_ - size_, 0, 0, 0);
  }

  ggml_tensor* trimmed(ggml_tensor* heads) {
    return ggml_cont_2d(g, heads, heads->ne[0] * op_.heads, g.step.rows());
  }

  const Layout::Units& units() const { return g.layout.units[owner_]; }

  // Some columns of every position in every replica.
  ggml_tensor* cache(int column, int64_t width) {
    const int64_t positions = int64_t{units().count} * g.layout.options.step_segments;
    return g.at(g.layout.unit(owner_, 0, 0) + column * sizeof(ggml_fp16_t), GGML_TYPE_F16,
                {width, positions, 1}, {units().bytes, 0});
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
    const size_t replica_bytes = units().count * units().bytes;
    const auto cached = [&](int column) {
      return ggml_view_4d(g, cache(column, width_), padded_, span, op_.key_heads, part.segments,
                          units().bytes, padded_ * sizeof(ggml_fp16_t), replica_bytes,
                          g.step.seat(*part.first).replica * replica_bytes);
    };
    queries = g.rows_of(part, queries, 2);
    queries = part.segments == 1 ? ggml_permute(g, queries, 0, 2, 1, 3)
                                 : ggml_permute(g, queries, 0, 2, 3, 1);
    mask = ggml_reshape_4d(g, mask, span, part.first->rows, 1, part.segments);
    ggml_tensor* keys = cached(0);
    ggml_tensor* values = op_.latent_size
                              ? ggml_view_4d(g, keys, padded_values_, span, keys->ne[2],
                                             keys->ne[3], keys->nb[1], keys->nb[2], keys->nb[3], 0)
                              : cached(width_);
    ggml_tensor* attended = ggml_flash_attn_ext(g, queries, keys, values, mask, op_.scale,
                                                /*max_bias=*/0, /*logit_softcap=*/0);
    if (op_.sinks) ggml_flash_attn_ext_add_sinks(attended, g.weight(op_.sinks));
    ggml_prec_set_acc(attended, GGML_PREC_F32);
    return attended;
  }

  Lowering& g;
  const op::Attention& op_;
  const op::Rotation* rotation_ = nullptr;
  ggml_tensor* divisors_ = nullptr;
  int size_, padded_, padded_values_;
  int width_;  // of a position's keys in the cache
  int owner_;  // the operation whose state the cache is
  bool skips_rows_;
  ggml_tensor* queries_;
  ggml_tensor *keys_ = nullptr, *values_ = nullptr;  // those that it adds to the cache
};

}  // namespace

Results lower(const op::Attention& attention, const Operation& operation, Lowering& g) {
  return {AttentionLowering(attention, operation, g).result()};
}

// GGML's ROPE works out the angles itself.
Results lower(const op::Rotation&, const Operation&, Lowering&) { return {}; }

}  // namespace edge0::ggml
