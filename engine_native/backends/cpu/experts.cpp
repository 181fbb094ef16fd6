// Routed experts. Tokens are grouped by expert, experts run in whatever order they become ready,
// and each token adds its results in the router's order, so that order changes nothing.
#include <optional>

#include "backends/cpu/gated_mlp.h"
#include "experts/routing.h"

namespace edge0::cpu {
namespace {

class Chooser {
 public:
  Chooser(Planner& planner, const Router& router, Value tokens)
      : router_(router),
        inputs_(planner, {router.weight}, planner.most_rows(tokens)),
        scores_(
            planner.scratch.take<float>(planner.most_rows(tokens), padded_width(router.count()))),
        low_ranks_(planner, router.weight, tokens, planner.most_rows(tokens)) {}

  Choices choose(const Frame& frame, Rows<float> x, int rows) const {
    const Rows<float> scores = scores_.in(frame.scratch);
    inputs_.encode(frame, x, rows);
    std::vector<Update> updates;
    low_ranks_.list(frame, {x, scores, rows}, updates);
    multiply(frame,
             {{router_.weight.get(), frame.weights.data(router_.weight),
               inputs_.for_consumer(frame, 0), scores, rows}},
             updates);
    const auto floats = [&](const TensorRef& tensor) {
      return tensor ? frame.weights.floats(tensor) : nullptr;
    };
    const RouterVectors vectors{floats(router_.bias), floats(router_.choice_bias),
                                floats(router_.expert_scales)};
    const int used = router_.used;
    Choices choices{std::vector<int>(rows * used), std::vector<float>(rows * used)};
    frame.for_rows(rows, [&](int row) {
      route(router_, vectors, scores[row], &choices.experts[row * used],
            &choices.weights[row * used]);
    });
    return choices;
  }

 private:
  Router router_;
  EncodedRows inputs_;
  Place<float> scores_;
  LowRanks low_ranks_;
};

class Predictor {
 public:
  Predictor(Planner& planner, const Forecast& forecast)
      : forecast_(forecast),
        chooser_(planner, forecast.layer.router, forecast.residual),
        normed_(planner.scratch.take<float>(planner.most_rows(forecast.residual),
                                            padded_width(forecast.residual.width))) {
    planner.also_reads.push_back(forecast.residual);
  }

  std::vector<int> predict(const Frame& frame) const {
    if (!forecast_.helps(frame.step)) return {};
    const Rows<float> normed = normed_.in(frame.scratch);
    const int rows = frame.rows(forecast_.residual);
    frame.for_rows(rows, [&](int row) {
      frame.normalize(frame[forecast_.residual][row], forecast_.norm.weight, forecast_.norm.epsilon,
                      normed[row]);
    });
    return worth_reading(forecast_.layer, chooser_.choose(frame, normed, rows).experts);
  }

 private:
  Forecast forecast_;
  Chooser chooser_;
  Place<float> normed_;
};

class ExpertsNode {
 public:
  ExpertsNode(const op::Experts& layer, const Operation& operation, Planner& planner)
      : layer_(layer),
        index_(expert_layer_index(planner.graph, operation)),
        x_(operation.inputs[0]),
        scored_(operation.inputs[1]),
        result_(operation.results[0]),
        chooser_(planner, layer.router, x_),
        mlp_(planner, layer.weights, layer.gating, x_, layer.used()),
        by_use_(planner.scratch.take<float>(planner.most_rows(x_) * layer.used(),
                                            padded_width(result_.width))) {
    const auto forecast = forecast_after(planner.graph, operation);
    if (forecast && planner.options.expert_slots > 0) predictor_.emplace(planner, *forecast);
  }

  void operator()(const Frame& frame) const {
    const int rows = frame.rows(x_);
    const Choices choices = chooser_.choose(frame, frame[scored_], rows);
    const UsesByExpert sorted(layer_, choices.experts);
    mlp_.encode_inputs(frame);
    if (frame.slots) {
      frame.slots->begin(index_, choices.experts,
                         predictor_ ? predictor_->predict(frame) : std::vector<int>{});
      while (run(frame, sorted, frame.slots->next(frame.step))) continue;
    } else {
      run(frame, sorted, resident(frame, sorted));
    }
    frame.for_rows(rows, [&](int row) { combine(frame, choices, row); });
  }

 private:
  std::vector<ExpertSlots::Ready> resident(const Frame& frame, const UsesByExpert& sorted) const {
    const auto matrix = [&](const TensorRef& stack, int expert) {
      return frame.resident_experts.data(stack) + expert * stack->matrix_bytes();
    };
    const auto& [gate, up, down] = layer_.weights;
    std::vector<ExpertSlots::Ready> ready;
    for (int expert = 0; expert < layer_.count(); ++expert) {
      if (sorted.count(expert) == 0) continue;
      ready.push_back({expert, {matrix(gate, expert), matrix(up, expert), matrix(down, expert)}});
    }
    return ready;
  }

  static const float* bias_of(const Frame& frame, const TensorRef& biases, int expert) {
    return frame.weights.floats(biases) + expert * biases->extent(0);
  }

  // Returns whether there was anything to run.
  bool run(const Frame& frame, const UsesByExpert& sorted,
           const std::vector<ExpertSlots::Ready>& ready) const {
    std::vector<GatedMlp::Group> groups;
    for (const auto& [expert, matrices] : ready) {
      const int start = sorted.starts[expert];
      groups.push_back({matrices, &sorted.tokens[start],
                        by_use_.in(frame.scratch).pick(&sorted.uses[start]), sorted.count(expert),
                        expert});
      if (!layer_.biases) continue;
      groups.back().gate_bias = bias_of(frame, layer_.biases->gate, expert);
      groups.back().up_bias = bias_of(frame, layer_.biases->up, expert);
    }
    mlp_.run(frame, groups);
    return !ready.empty();
  }

  void combine(const Frame& frame, const Choices& choices, int row) const {
    float* out = frame[result_][row];
    std::fill_n(out, result_.width, 0.0f);
    for (int use = row * layer_.used(); use < (row + 1) * layer_.used(); ++use) {
      frame.kernels.add_scaled(out, by_use_.in(frame.scratch)[use], choices.weights[use], out,
                               result_.width);
      if (!layer_.biases) continue;
      frame.kernels.add_scaled(out, bias_of(frame, layer_.biases->down, choices.experts[use]),
                               choices.weights[use], out, result_.width);
    }
  }

  op::Experts layer_;
  int index_;
  Value x_, scored_, result_;
  Chooser chooser_;
  GatedMlp mlp_;
  Place<float> by_use_;
  std::optional<Predictor> predictor_;
};

}  // namespace

Node lower(const op::Experts& experts, const Operation& operation, Planner& planner) {
  return ExpertsNode(experts, operation, planner);
}

}  // namespace edge0::cpu
