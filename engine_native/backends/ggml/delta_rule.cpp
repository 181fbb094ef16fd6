// A gated delta-rule layer: a short causal convolution, the recurrence, and a gated norm.
#include <cmath>

#include "backends/ggml/lowering.h"
#include "base/error.h"

namespace edge0::ggml {
namespace {

class DeltaRuleLowering {
 public:
  DeltaRuleLowering(const op::DeltaRule& rule, Lowering& g)
      : g(g), op_(rule), size_(rule.key_size), heads_(rule.value_heads()) {
    // Backends claim the recurrence for any size, and end the process on all but these.
    require(rule.value_size() == size_ && size_ <= 128 && (size_ & (size_ - 1)) == 0,
            Category::kIncompatible,
            "GGML's delta rule needs keys and values of one size, 16, 32, ", "64 or 128, not ",
            size_, " and ", rule.value_size());
  }

  ggml_tensor* result(const std::vector<Value>& inputs) {
    ggml_tensor* mixed = g[inputs[0]];
    ggml_tensor* rates = ggml_sigmoid(g, g.contiguous(g[inputs[2]]));
    ggml_tensor* steps = ggml_softplus(g, ggml_add(g, g[inputs[3]], g.weight(op_.step_bias)));
    ggml_tensor* decays = ggml_mul(g, steps, g.weight(op_.decay));
    ggml_tensor* recalled = g.by_part(g.each_segment(), size_ * heads_, [&](const Part& part) {
      return recur(*part.first, convolve(*part.first, mixed), decays, rates);
    });
    ggml_tensor* normed = g.normalize(g.heads(recalled, size_, heads_), op_.norm, op_.epsilon);
    return ggml_swiglu_split(g, g[inputs[1]],
                             ggml_reshape_2d(g, normed, size_ * heads_, g.step.rows()));
  }

 private:
  // The state that the segment leaves.
  ggml_tensor* next(const Segment& segment, size_t offset, std::array<int64_t, 3> shape) {
    const Seat& seat = g.step.seat(segment);
    return g.at(g.unit(seat.replica, seat.write_version()) + offset, GGML_TYPE_F32, shape);
  }

  // At position 0 the state is zeros, which are put where the step will write anyway.
  ggml_tensor* previous(const Segment& segment, size_t offset, std::array<int64_t, 3> shape) {
    if (segment.position == 0) return ggml_fill_inplace(g, next(segment, offset, shape), 0);
    const Seat& seat = g.step.seat(segment);
    return g.at(g.unit(seat.replica, seat.read_version) + offset, GGML_TYPE_F32, shape);
  }

  ggml_tensor* rows(ggml_tensor* x, int64_t first, int64_t count) {
    return ggml_view_2d(g, x, x->ne[0], count, x->nb[1], first * x->nb[1]);
  }

  // By plain products, as GPUs have SSM_CONV only for some counts of taps and channels.
  // Fused: the sums.
  ggml_tensor* convolve(const Segment& segment, ggml_tensor* mixed) {
    const int64_t channels = op_.channels(), tail = op_.taps() - 1;
    ggml_tensor* inputs = ggml_concat(g, previous(segment, 0, {channels, tail, 1}),
                                      g.rows_of({&segment, 1}, mixed, 1), 1);
    g.emit(ggml_cpy(g, rows(inputs, segment.rows, tail), next(segment, 0, {channels, tail, 1})));
    const std::vector<ggml_tensor*> terms = weighted(inputs, segment.rows);
    ggml_tensor* sum = ggml_add(g, terms[0], terms[1]);
    for (int tap = 2; tap <= tail; ++tap) sum = ggml_add(g, sum, terms[tap]);
    return ggml_silu_inplace(g, sum);
  }

  // A term for each tap. One product gives all those of a single token.
  std::vector<ggml_tensor*> weighted(ggml_tensor* inputs, int tokens) {
    ggml_tensor* taps = ggml_transpose(g, g.weight(op_.convolution));
    ggml_tensor* all = tokens == 1 ? ggml_mul(g, inputs, taps) : nullptr;
    if (!all) taps = ggml_cont(g, taps);
    std::vector<ggml_tensor*> terms;
    for (int tap = 0; tap < op_.taps(); ++tap) {
      terms.push_back(g.emit(all ? rows(all, tap, 1)
                                 : ggml_mul(g, rows(inputs, tap, tokens), rows(taps, tap, 1))));
    }
    return terms;
  }

  // Fused: GATED_DELTA_NET and the CPY of its state.
  ggml_tensor* recur(const Segment& segment, ggml_tensor* convolved, ggml_tensor* decays,
                     ggml_tensor* rates) {
    const int key_heads = op_.key_heads;
    const size_t tail_bytes = sizeof(float) * op_.state().plain;
    ggml_tensor* units = ggml_scale(
        g, ggml_rms_norm(g, g.heads(convolved, size_, 2 * key_heads), op_.epsilon / size_),
        1 / std::sqrt(size_));
    units = ggml_reshape_2d(g, units, size_ * 2 * key_heads, segment.rows);
    const auto by_head = [&](ggml_tensor* x) {
      return ggml_reshape_3d(g, g.rows_of({&segment, 1}, x, 1), 1, heads_, segment.rows);
    };
    ggml_tensor* both = ggml_gated_delta_net(
        g, g.heads(units, size_, key_heads), g.heads(units, size_, key_heads, size_ * key_heads),
        g.heads(convolved, size_, heads_, 2 * size_ * key_heads), by_head(decays), by_head(rates),
        previous(segment, tail_bytes, {size_, size_, heads_}), /*K=*/1);
    // The outputs are followed by the new state.
    const int64_t outputs = both->ne[0] * segment.rows, cells = both->ne[0] * size_;
    ggml_tensor* left = next(segment, tail_bytes, {cells, 1, 1});
    g.emit(ggml_cpy(g, ggml_view_1d(g, both, cells, outputs * sizeof(float)),
                    ggml_view_1d(g, left, cells, 0)));
    return ggml_view_1d(g, both, outputs, 0);
  }

  Lowering& g;
  const op::DeltaRule& op_;
  int size_, heads_;
};

}  // namespace

Results lower(const op::DeltaRule& rule, const Operation& operation, Lowering& g) {
  return {DeltaRuleLowering(rule, g).result(operation.inputs)};
}

}  // namespace edge0::ggml
