#include "experts/routing.h"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.h"

namespace edge0 {
namespace {

bool is_experts(const Operation& operation) {
  return std::holds_alternative<op::Experts>(operation.kind);
}

// An insertion sort that keeps the `kept` highest. It picks distinct ones even among NaN.
void pick_highest(const float* values, int count, int kept, int* indexes) {
  for (int index = 0; index < count; ++index) {
    int place = std::min(index, kept);
    for (; place > 0 && values[indexes[place - 1]] < values[index]; --place) {
      if (place < kept) indexes[place] = indexes[place - 1];
    }
    if (place < kept) indexes[place] = index;
  }
}

// The ranks of all other groups become -infinity.
void keep_best_groups(const Router& router, float* ranks) {
  const int size = router.count() / router.groups;
  std::vector<float> sums(router.groups);
  for (int group = 0; group < router.groups; ++group) {
    const float* own = ranks + group * size;
    int best[2];
    pick_highest(own, size, 2, best);
    sums[group] = own[best[0]] + own[best[1]];
  }
  std::vector<int> order(router.groups);
  pick_highest(sums.data(), router.groups, router.groups, order.data());
  for (int place = router.groups_used; place < router.groups; ++place) {
    std::fill_n(ranks + order[place] * size, size, -INFINITY);
  }
}

void choose(const Router& router, const float* choice_bias, const float* scores, int* experts) {
  const int count = router.count();
  if (!choice_bias && router.groups == 1) return pick_highest(scores, count, router.used, experts);
  std::vector<float> ranks(scores, scores + count);
  if (choice_bias) kernels::best().add_scaled(scores, choice_bias, 1, ranks.data(), count);
  if (router.groups > 1) keep_best_groups(router, ranks.data());
  pick_highest(ranks.data(), count, router.used, experts);
}

}  // namespace

void route(const Router& router, const RouterVectors& vectors, float* scores, int* experts,
           float* weights) {
  const kernels::Backend& kernels = kernels::best();
  const int count = router.count();
  for (int expert = 0; expert < count; ++expert) scores[expert] *= router.sharpness;
  if (vectors.bias) kernels.add_scaled(scores, vectors.bias, 1, scores, count);
  float total = 1;  // that the scores are still to be divided by
  if (router.sigmoid) {
    kernels.activate(kernels::Nonlinearity::kSigmoid, scores, scores, count);
  } else {
    total = kernels.exponentiate(scores, kernels.maximum(scores, count), 1, scores, count);
  }
  choose(router, vectors.choice_bias, scores, experts);
  if (router.normalize) {
    total = 0;
    for (int i = 0; i < router.used; ++i) total += scores[experts[i]];
  }
  for (int i = 0; i < router.used; ++i) {
    weights[i] = scores[experts[i]] / std::max(total, kLeastScoreSum) * router.scale;
    if (vectors.expert_scales) weights[i] *= vectors.expert_scales[experts[i]];
  }
}

std::optional<Forecast> forecast_after(const Graph& graph, const Operation& operation) {
  const Operation* end = graph.operations().data() + graph.operations().size();
  const Operation* next = std::find_if(&operation + 1, end, is_experts);
  if (next == end) return std::nullopt;
  const Operation& own_norm = graph.producer(operation.inputs.back());
  const auto* next_norm = std::get_if<op::Norm>(&graph.producer(next->inputs.back()).kind);
  if (!next_norm || !next_norm->weight || next_norm->groups > 1 ||
      !std::holds_alternative<op::Norm>(own_norm.kind))
    return std::nullopt;
  return Forecast{own_norm.inputs[0], *next_norm, std::get<op::Experts>(next->kind),
                  next->inputs[0].outputs_only};
}

std::vector<int> worth_reading(const op::Experts& layer, const std::vector<int>& choices) {
  std::vector<bool> listed(layer.count());
  std::vector<int> experts;
  // The surest guesses come first. The last quarter are wrong so often that they cost more reading
  // than they save waiting.
  for (int rank = 0; rank < layer.used() - layer.used() / 4; ++rank) {
    for (size_t i = rank; i < choices.size(); i += layer.used()) {
      if (!listed[choices[i]]) experts.push_back(choices[i]);
      listed[choices[i]] = true;
    }
  }
  return experts;
}

int expert_layer_index(const Graph& graph, const Operation& operation) {
  return std::count_if(graph.operations().data(), &operation, is_experts);
}

}  // namespace edge0
