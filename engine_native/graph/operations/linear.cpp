#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {

std::vector<Value> Graph::linear(Value x, op::Linear linear) {
  require(!linear.projections.empty(), Category::kInvalidArgument, "a linear needs a projection");
  std::vector<int> widths;
  for (const auto& [weight, bias] : linear.projections) {
    widths.push_back(use_matrix(weight, x.width));
    if (bias) use_floats(bias, {widths.back()});
  }
  return append(std::move(linear), {x}, widths, x.outputs_only);
}

Value Graph::head_linear(Value x, op::HeadLinear linear) {
  const int64_t size = linear.stack->extent(1), heads = linear.stack->extent(2);
  require_weights(*linear.stack, {linear.stack->extent(0), size, heads});
  require_width(x, linear.stack->extent(0) * heads, "the heads");
  require(size * heads <= kExtentLimit, Category::kAssetInvalid, "tensor ", linear.stack->name,
          " has too many rows");
  keep(linear.stack);
  return append(std::move(linear), {x}, size * heads);
}

}  // namespace edge0
