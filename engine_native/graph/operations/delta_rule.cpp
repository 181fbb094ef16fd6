#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {

Value Graph::delta_rule(Value mixed, Value gates, Value rates, Value steps, op::DeltaRule rule) {
  require_all_tokens(mixed);
  require_epsilon(rule.epsilon);
  use_floats(rule.convolution, {rule.taps(), mixed.width});
  use_floats(rule.decay, {rates.width});
  use_floats(rule.step_bias, {rates.width});
  use_floats(rule.norm, {rule.value_size()});
  require_head_size(rule.key_size);
  require_head_size(rule.value_size());
  require(rule.taps() > 1 && rule.taps() <= rule.kMostTaps, Category::kIncompatible,
          "a convolution needs 2 to ", rule.kMostTaps, " taps, not ", rule.taps());
  require(rule.key_heads > 0 && rule.value_heads() % rule.key_heads == 0, Category::kAssetInvalid,
          rule.value_heads(), " value heads cannot share ", rule.key_heads, " key heads");
  require_width(gates, int64_t{rule.value_heads()} * rule.value_size(), "the output gates");
  require_width(mixed, int64_t{2} * rule.key_heads * rule.key_size + gates.width,
                "the queries, keys and values");
  require_width(steps, rule.value_heads(), "the time steps");
  return append(std::move(rule), {mixed, gates, rates, steps}, gates.width);
}

}  // namespace edge0
