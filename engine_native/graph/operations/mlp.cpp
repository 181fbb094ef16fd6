#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {

Value Graph::mlp(Value x, MlpWeights weights) {
  const int hidden = use_matrix(weights.gate, x.width);
  require_shape(*weights.up, {x.width, hidden});
  use_matrix(weights.up, x.width);
  const int width = use_matrix(weights.down, hidden);
  return append(op::Mlp{std::move(weights)}, {x}, width);
}

Value Graph::experts(Value x, op::Experts experts) {
  const int count = use_matrix(experts.router, x.width);
  const int64_t hidden = experts.weights.gate->extent(1);
  require_weights(*experts.weights.gate, {x.width, hidden, count});
  require_weights(*experts.weights.up, {x.width, hidden, count});
  require_weights(*experts.weights.down, {hidden, x.width, count});
  require(experts.used > 0 && experts.used <= count, Category::kAssetInvalid, "the model uses ",
          experts.used, " of ", count, " experts");
  require(expert_layers_.empty() || expert_layers_.front().count() == count,
          Category::kIncompatible, "the layers differ in their number of experts");
  expert_layers_.push_back(experts);
  return append(std::move(experts), {x}, x.width);
}

}  // namespace edge0
