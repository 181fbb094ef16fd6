#include "experts/routing.h"

#include <algorithm>

#include "kernels/kernels.h"

namespace edge0 {
namespace {

bool is_experts(const Operation& operation) {
  return std::holds_alternative<op::Experts>(operation.kind);
}

}  // namespace

void route(const op::Experts& layer, float* scores, int* experts, float* weights) {
  const kernels::Backend& kernels = kernels::best();
  const int count = layer.count();
  float total = kernels.exponentiate(scores, kernels.maximum(scores, count), 1, scores, count);
  // An insertion sort that keeps the best. It picks distinct experts even among NaN.
  for (int expert = 0; expert < count; ++expert) {
    int place = std::min(expert, layer.used);
    for (; place > 0 && weights[place - 1] < scores[expert]; --place) {
      if (place == layer.used) continue;
      weights[place] = weights[place - 1];
      experts[place] = experts[place - 1];
    }
    if (place == layer.used) continue;
    weights[place] = scores[expert];
    experts[place] = expert;
  }
  if (layer.normalize) {
    total = 0;
    for (int i = 0; i < layer.used; ++i) total += weights[i];
  }
  for (int i = 0; i < layer.used; ++i) weights[i] /= total;
}

std::optional<Forecast> forecast_after(const Graph& graph, const Operation& operation) {
  const Operation* end = graph.operations().data() + graph.operations().size();
  const Operation* next = std::find_if(&operation + 1, end, is_experts);
  if (next == end) return std::nullopt;
  const Operation& own_norm = graph.producer(operation.inputs[0]);
  const auto* next_norm = std::get_if<op::Norm>(&graph.producer(next->inputs[0]).kind);
  if (!next_norm || !std::holds_alternative<op::Norm>(own_norm.kind)) return std::nullopt;
  return Forecast{own_norm.inputs[0], *next_norm, std::get<op::Experts>(next->kind),
                  next->inputs[0].outputs_only};
}

std::vector<int> worth_reading(const op::Experts& layer, const std::vector<int>& choices) {
  std::vector<bool> listed(layer.count());
  std::vector<int> experts;
  // The surest guesses come first. The last quarter are wrong so often that they cost more reading
  // than they save waiting.
  for (int rank = 0; rank < layer.used - layer.used / 4; ++rank) {
    for (size_t i = rank; i < choices.size(); i += layer.used) {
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
