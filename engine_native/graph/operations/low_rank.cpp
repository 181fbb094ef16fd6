#include <cmath>

#include "graph/checks.h"
#include "graph/graph.h"
#include "kernels/kernels.h"

namespace edge0 {
namespace {

constexpr int kRankLimit = 1024;

// The weights to whose products an operation adds low ranks.
std::vector<TensorRef> adaptable(const Operation& operation) {
  std::vector<TensorRef> weights;
  if (const auto* linear = std::get_if<op::Linear>(&operation.kind)) {
    for (const Projection& projection : linear->projections) weights.push_back(projection.weight);
  } else if (const auto* mlp = std::get_if<op::Mlp>(&operation.kind)) {
    weights = {mlp->weights.gate, mlp->weights.up, mlp->weights.down};
  } else if (const auto* experts = std::get_if<op::Experts>(&operation.kind)) {
    const auto& [gate, up, down] = experts->weights;
    weights = {experts->router.weight, gate, up, down};
  }
  return weights;
}

void require_factor(const Tensor& factor, const std::vector<int64_t>& shape) {
  require(has_shape(factor, shape), Category::kIncompatible, "tensor ", factor.name,
          " does not fit the model");
  require_weights(factor, shape);
  require(kernels::best().product(factor.type) != nullptr, Category::kIncompatible, "tensor ",
          factor.name, " has type ", ggml_type_name(factor.type), ", which is not for adapters");
}

}  // namespace

void Graph::adapt(const Tensor& weight, const LowRank& update) {
  const int64_t rank = update.a->extent(1);
  require(update.adapter > 0 && std::isfinite(update.scale), Category::kInvalidArgument,
          "an adapter needs a positive number and a finite scale");
  require(rank <= kRankLimit, Category::kIncompatible, "tensor ", update.a->name, " has rank ",
          rank, ", but the limit is ", kRankLimit);
  require_factor(*update.a, {weight.extent(0), rank, weight.extent(2)});
  require_factor(*update.b, {rank, weight.extent(1), weight.extent(2)});

  bool is_used = false;
  for (const Operation& operation : operations_) {
    for (const TensorRef& part : adaptable(operation)) {
      const std::optional<int64_t> first = weight.first_row_of(*part);
      if (!first) continue;
      is_used = true;
      std::vector<LowRank>& updates = low_ranks_[part.get()];
      if (!updates.empty() && updates.back().adapter == update.adapter) continue;  // used twice
      LowRank& own = updates.emplace_back(update);
      own.b = std::make_shared<Tensor>(update.b->rows(*first, part->extent(1)));
      keep(own.a);
      keep(own.b);
    }
  }
  require(is_used, Category::kIncompatible, "adapting tensor ", weight.name, " is not implemented");
  adapters_ = std::max(adapters_, update.adapter);
}

const std::vector<LowRank>& Graph::low_ranks(const TensorRef& weight) const {
  static const std::vector<LowRank> kNone;
  const auto found = low_ranks_.find(weight.get());
  return found == low_ranks_.end() ? kNone : found->second;
}

}  // namespace edge0
