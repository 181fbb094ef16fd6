#pragma once

#include <numeric>
#include <vector>

#include "backends/executor.h"
#include "graph/graph.h"

namespace edge0 {

// A use is one of a token's choices, numbered token * used + rank.
struct Choices {
  std::vector<int> experts;
  std::vector<float> weights;
};

// The uses, sorted by expert.
struct UsesByExpert {
  std::vector<int> starts;  // by expert, and one more
  std::vector<int> uses, tokens;

  UsesByExpert(const op::Experts& layer, const std::vector<int>& choices)
      : starts(layer.count() + 1), uses(choices.size()), tokens(choices.size()) {
    for (int expert : choices) ++starts[expert];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int use = static_cast<int>(choices.size()) - 1; use >= 0; --use) {
      const int place = --starts[choices[use]];
      uses[place] = use;
      tokens[place] = use / layer.used();
    }
  }

  int count(int expert) const { return starts[expert + 1] - starts[expert]; }
};

// Keeps the division by a token's scores from being one by zero.
constexpr float kLeastScoreSum = 1e-20f;

// A router's vectors in system memory; null for those that it lacks.
struct RouterVectors {
  const float *bias, *choice_bias, *expert_scales;
};

// Picks one token's experts, the best first; ties go to the lower expert. `scores` come as the
// products of the router's weight, and are overwritten. Writes `used` experts and their weights.
void route(const Router& router, const RouterVectors& vectors, float* scores, int* experts,
           float* weights);

// How to guess the choices of the next layer of experts: that layer's own norm and router, on the
// residual that this layer starts from. A guess only decides what is read early.
struct Forecast {
  Value residual;
  op::Norm norm;
  op::Experts layer;
  bool outputs_only;  // that layer skips most tokens of a prefill, so guesses for them are wasted

  bool helps(const Step& step) const { return !outputs_only || !step.is_prefill(); }
};

// For an Experts operation of the graph; nothing if no such layer follows it.
std::optional<Forecast> forecast_after(const Graph& graph, const Operation& operation);

// The experts worth reading early, given each token's guessed choices.
std::vector<int> worth_reading(const op::Experts& layer, const std::vector<int>& choices);

// The operation's place among the graph's layers of experts.
int expert_layer_index(const Graph& graph, const Operation& operation);

}  // namespace edge0
