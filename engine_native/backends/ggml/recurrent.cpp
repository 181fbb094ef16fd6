// A short causal convolution, the gated delta rule and Mamba-2, each segment by segment.
#include <cmath>

#include "backends/ggml/lowering.h"
#include "base/error.h"

namespace edge0::ggml {
namespace {

using Extents = std::array<int64_t, 3>;

// The state that the segment leaves.
ggml_tensor* next(Lowering& g, const Segment& segment, Extents shape) {
  const Seat& seat = g.step.seat(segment);
  return g.at(g.unit(seat.replica, seat.write_version()), GGML_TYPE_F32, shape);
}

// At position 0 the state is zeros, which are put where the step will write anyway.
ggml_tensor* previous(Lowering& g, const Segment& segment, Extents shape) {
  if (segment.position == 0) return ggml_fill_inplace(g, next(g, segment, shape), 0);
  const Seat& seat = g.step.seat(segment);
  return g.at(g.unit(seat.replica, seat.read_version), GGML_TYPE_F32, shape);
}

// A recurrence gives its outputs and then its new state, which this keeps.
// Fused: GATED_DELTA_NET and the CPY.
ggml_tensor* outputs_of(Lowering& g, const Segment& segment, ggml_tensor* both,
                        const RecurrentState& state) {
  const int64_t outputs = state.vectors * segment.rows, cells = state.vectors * state.depth;
  g.emit(ggml_cpy(g, ggml_view_1d(g, both, cells, outputs * sizeof(float)),
                  ggml_view_1d(g, next(g, segment, {cells, 1, 1}), cells, 0)));
  return ggml_view_1d(g, both, outputs, 0);
}

ggml_tensor* rows(Lowering& g, ggml_tensor* x, int64_t first, int64_t count) {
  return ggml_view_2d(g, x, x->ne[0], count, x->nb[1], first * x->nb[1]);
}

// A term for each tap. One product gives all those of a single token.
std::vector<ggml_tensor*> weighted(Lowering& g, const op::Convolution& op, ggml_tensor* inputs,
                                   int tokens) {
  ggml_tensor* taps = ggml_transpose(g, g.weight(op.kernel));
  ggml_tensor* all = tokens == 1 ? ggml_mul(g, inputs, taps) : nullptr;
  if (!all) taps = ggml_cont(g, taps);
  std::vector<ggml_tensor*> terms;
  for (int tap = 0; tap < op.taps(); ++tap) {
    terms.push_back(g.emit(all ? rows(g, all, tap, 1)
                               : ggml_mul(g, rows(g, inputs, tap, tokens), rows(g, taps, tap, 1))));
  }
  return terms;
}

// The logs of the decays, as [steps_per_head * value_heads][tokens].
ggml_tensor* log_decays(Lowering& g, const op::DeltaRule& rule, ggml_tensor* steps) {
  steps = ggml_add(g, steps, g.weight(rule.step_bias));
  if (rule.decay_bound == 0) return ggml_mul(g, ggml_softplus(g, steps), g.weight(rule.decay));
  ggml_tensor* by_head = ggml_mul(g, g.heads(steps, rule.key_size, rule.value_heads),
                                  ggml_reshape_2d(g, g.weight(rule.decay), 1, rule.value_heads));
  return ggml_reshape(g, ggml_scale(g, ggml_sigmoid(g, by_head), rule.decay_bound), steps);
}

// GGML pairs value head h with key head h % count, so for groups each gets a copy of its own.
ggml_tensor* for_value_heads(Lowering& g, const op::DeltaRule& rule, ggml_tensor* heads) {
  if (!rule.grouped) return heads;
  const int64_t size = heads->ne[0], tokens = heads->ne[2];
  heads = ggml_cont_4d(g, heads, size, 1, rule.key_heads, tokens);
  heads = ggml_repeat_4d(g, heads, size, rule.value_heads / rule.key_heads, rule.key_heads, tokens);
  return ggml_reshape_3d(g, heads, size, rule.value_heads, tokens);
}

}  // namespace

// By plain products, as GPUs have SSM_CONV only for some counts of taps and channels.
// Fused: the sums.
Results lower(const op::Convolution& op, const Operation& operation, Lowering& g) {
  ggml_tensor* x = g[operation.inputs[0]];
  const int tail = op.taps() - 1;
  const Extents kept{op.channels(), tail, 1};
  return {g.by_part(g.each_segment(), op.channels(), [&](const Part& part) {
    const Segment& segment = *part.first;
    ggml_tensor* inputs = ggml_concat(g, previous(g, segment, kept), g.rows_of(part, x, 1), 1);
    g.emit(ggml_cpy(g, rows(g, inputs, segment.rows, tail), next(g, segment, kept)));
    const std::vector<ggml_tensor*> terms = weighted(g, op, inputs, segment.rows);
    ggml_tensor* sum = ggml_add(g, terms[0], terms[1]);
    for (int tap = 2; tap <= tail; ++tap) sum = ggml_add(g, sum, terms[tap]);
    if (op.bias) sum = ggml_add(g, sum, g.weight(op.bias));
    return op.silu ? ggml_silu_inplace(g, sum) : sum;
  })};
}

Results lower(const op::DeltaRule& rule, const Operation& operation, Lowering& g) {
  const int size = rule.key_size, heads = rule.value_heads, key_heads = rule.key_heads;
  // Backends claim the recurrence for any size, and end the process on all but these.
  require(rule.value_size == size && size <= 128 && (size & (size - 1)) == 0,
          Category::kIncompatible, "GGML's delta rule needs keys and values of one size, 16, 32, ",
          "64 or 128, not ", size, " and ", rule.value_size);
  ggml_tensor* mixed = g[operation.inputs[0]];
  ggml_tensor* rates = ggml_sigmoid(g, g.contiguous(g[operation.inputs[1]]));
  ggml_tensor* decays = log_decays(g, rule, g[operation.inputs[2]]);
  ggml_tensor* units = ggml_rms_norm(g, g.heads(mixed, size, 2 * key_heads), rule.epsilon / size);
  units = ggml_scale(g, units, 1 / std::sqrt(size));
  units = ggml_reshape_2d(g, units, size * 2 * key_heads, g.step.rows());
  ggml_tensor* queries = for_value_heads(g, rule, g.heads(units, size, key_heads));
  ggml_tensor* keys = for_value_heads(g, rule, g.heads(units, size, key_heads, size * key_heads));
  ggml_tensor* values = g.heads(mixed, size, heads, 2 * size * key_heads);

  return {g.by_part(g.each_segment(), size * heads, [&](const Part& part) {
    const auto by_head = [&](ggml_tensor* x) {
      return ggml_reshape_3d(g, g.rows_of(part, x, 1), x->ne[0] / heads, heads, part.rows());
    };
    ggml_tensor* both = ggml_gated_delta_net(
        g, g.rows_of(part, queries, 2), g.rows_of(part, keys, 2), g.rows_of(part, values, 2),
        by_head(decays), by_head(rates), previous(g, *part.first, {size, size, heads}), /*K=*/1);
    return outputs_of(g, *part.first, both, rule.state());
  })};
}

Results lower(const op::StateSpace& space, const Operation& operation, Lowering& g) {
  const int size = space.head_size, depth = space.state_size, width = size * space.heads;
  const auto by_head = [&](const TensorRef& tensor) {
    return ggml_reshape_2d(g, g.weight(tensor), 1, space.heads);
  };
  ggml_tensor* mixed = g[operation.inputs[0]];
  ggml_tensor* steps = ggml_add(g, g[operation.inputs[1]], g.weight(space.step_bias));
  ggml_tensor* x = g.heads(mixed, size, space.heads);
  ggml_tensor* b = g.heads(mixed, depth, space.groups, width);
  ggml_tensor* c = g.heads(mixed, depth, space.groups, width + depth * space.groups);
  ggml_tensor* recalled = g.by_part(g.each_segment(), width, [&](const Part& part) {
    ggml_tensor* both =
        ggml_ssm_scan(g, previous(g, *part.first, {depth, size, space.heads}),
                      g.rows_of(part, x, 2), g.rows_of(part, steps, 1), by_head(space.decay),
                      g.rows_of(part, b, 2), g.rows_of(part, c, 2), /*ids=*/g.zero(), /*K=*/1);
    return outputs_of(g, *part.first, both, space.state());
  });
  ggml_tensor* skipped = ggml_mul(g, x, by_head(space.skip));
  return {ggml_add(g, recalled, ggml_reshape(g, skipped, recalled))};
}

}  // namespace edge0::ggml
