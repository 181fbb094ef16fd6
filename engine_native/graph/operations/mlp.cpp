#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {
namespace {

void require_choice(const Router& router) {
  const int count = router.count(), groups = router.groups;
  require(groups == 1 || (groups > 1 && count % groups == 0 && count / groups > 1),
          Category::kAssetInvalid, count, " experts do not make ", groups, " groups");
  require(router.groups_used > 0 && router.groups_used <= groups, Category::kAssetInvalid,
          "the model uses ", router.groups_used, " of ", groups, " groups of experts");
  const int open = count / groups * router.groups_used;
  require(router.used > 0 && router.used <= open, Category::kAssetInvalid, "the model uses ",
          router.used, " of ", open, " experts");
}

}  // namespace

Value Graph::mlp(Value x, MlpWeights weights, kernels::Gating gating) {
  const int hidden = use_matrix(weights.gate, x.width);
  require_shape(*weights.up, {x.width, hidden});
  use_matrix(weights.up, x.width);
  const int width = use_matrix(weights.down, hidden);
  return append(op::Mlp{std::move(weights), gating}, {x}, width);
}

Value Graph::experts(Value x, op::Experts experts, std::optional<Value> routed_by) {
  const Router& router = experts.router;
  const Value scored = routed_by.value_or(x);
  const int count = use_matrix(router.weight, scored.width);
  for (const TensorRef& tensor : {router.bias, router.choice_bias, router.expert_scales}) {
    if (tensor) use_floats(tensor, {count});
  }
  require_choice(router);
  require(router.sigmoid || !router.choice_bias, Category::kIncompatible,
          "a bias for the choice of experts is implemented only for sigmoid scores");

  const int64_t hidden = experts.weights.gate->extent(1);
  require_weights(*experts.weights.gate, {x.width, hidden, count});
  require_weights(*experts.weights.up, {x.width, hidden, count});
  require_weights(*experts.weights.down, {hidden, x.width, count});
  if (experts.biases) {
    use_floats(experts.biases->gate, {hidden, count});
    use_floats(experts.biases->up, {hidden, count});
    use_floats(experts.biases->down, {x.width, count});
  }
  require(expert_layers_.empty() || expert_layers_.front().count() == count,
          Category::kIncompatible, "the layers differ in their number of experts");
  expert_layers_.push_back(experts);
  return append(std::move(experts), {x, scored}, x.width);
}

}  // namespace edge0
