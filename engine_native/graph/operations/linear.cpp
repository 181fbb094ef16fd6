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

}  // namespace edge0
