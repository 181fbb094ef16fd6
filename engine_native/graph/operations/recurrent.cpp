#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {
namespace {

// The size of the value heads that lie beside `key_heads` queries and as many keys.
int value_size_in(Value mixed, int key_heads, int key_size, int value_heads) {
  require_all_tokens(mixed);
  require_head_size(key_size);
  require(key_heads > 0 && value_heads % key_heads == 0, Category::kAssetInvalid, value_heads,
          " value heads cannot share ", key_heads, " key heads");
  const int64_t keyed = int64_t{2} * key_heads * key_size;
  const int size = std::max<int64_t>(1, (mixed.width - keyed) / value_heads);
  require_width(mixed, keyed + value_heads * size, "the queries, keys and values");
  require_head_size(size);
  return size;
}

}  // namespace

Value Graph::convolution(Value x, op::Convolution convolution) {
  require_all_tokens(x);
  const int taps = convolution.taps();
  require(taps > 1 && taps <= convolution.kMostTaps, Category::kIncompatible,
          "a convolution needs 2 to ", convolution.kMostTaps, " taps, not ", taps);
  convolution.kernel = use_squeezed(convolution.kernel, {taps, x.width});
  if (convolution.bias) use_floats(convolution.bias, {x.width});
  return append(std::move(convolution), {x}, x.width);
}

Value Graph::delta_rule(Value mixed, Value rates, Value steps, op::DeltaRule rule) {
  require_epsilon(rule.epsilon);
  rule.value_heads = rates.width;
  rule.value_size = value_size_in(mixed, rule.key_heads, rule.key_size, rule.value_heads);
  require_width(steps, int64_t{rule.value_heads} * rule.steps_per_head(), "the time steps");
  rule.decay = use_squeezed(rule.decay, {rule.value_heads});
  use_floats(rule.step_bias, {steps.width});
  const int width = rule.value_heads * rule.value_size;
  return append(std::move(rule), {mixed, rates, steps}, width);
}

Value Graph::state_space(Value mixed, Value steps, op::StateSpace space) {
  space.heads = steps.width;
  space.head_size = value_size_in(mixed, space.groups, space.state_size, space.heads);
  space.decay = use_squeezed(space.decay, {space.heads});
  space.skip = use_squeezed(space.skip, {space.heads});
  use_floats(space.step_bias, {space.heads});
  const int width = space.heads * space.head_size;
  return append(std::move(space), {mixed, steps}, width);
}

}  // namespace edge0
