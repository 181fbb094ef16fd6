#include "backends/cpu/gated_mlp.h"

#include <utility>

namespace edge0::cpu {
namespace {

// A wave's hidden rows should stay cached, yet be enough to repay reading the weights.
constexpr int kWaveFloats = 1 << 18;
constexpr int kLeastWaveRows = 264;

}  // namespace

GatedMlp::GatedMlp(Planner& planner, MlpWeights shapes, kernels::Gating gating, int most_inputs,
                   int most_uses)
    : shapes_(std::move(shapes)),
      gating_(gating),
      hidden_(shapes_.gate->extent(1)),
      wave_rows_(std::min(most_uses, std::max(kLeastWaveRows, kWaveFloats / hidden_))),
      inputs_(planner, {shapes_.gate, shapes_.up}, most_inputs),
      activated_(planner, {shapes_.down}, wave_rows_),
      gates_(planner.scratch.take<float>(wave_rows_, padded_width(hidden_))),
      ups_(planner.scratch.take<float>(wave_rows_, padded_width(hidden_))) {}

void GatedMlp::run(const Frame& frame, const std::vector<Group>& groups) const {
  Wave wave;
  for (const Group& group : groups) {
    const auto [gate, up, down] = group.matrices;
    const int part = divide_up(group.count, std::max(1, divide_up(group.count, wave_rows_)));
    for (int first = 0; first < group.count; first += part) {
      const int count = std::min(part, group.count - first);
      if (wave.rows() + count > wave_rows_) run_wave(frame, std::exchange(wave, {}));
      const int rows = wave.rows();
      const auto inputs = [&](int consumer) {
        return inputs_.for_consumer(frame, consumer).pick(group.input_rows).from(first);
      };
      wave.widening.push_back(
          {shapes_.gate.get(), gate, inputs(0), gates_.in(frame.scratch).from(rows), count});
      wave.widening.push_back(
          {shapes_.up.get(), up, inputs(1), ups_.in(frame.scratch).from(rows), count});
      wave.narrowing.push_back({shapes_.down.get(), down,
                                activated_.for_consumer(frame, 0).from(rows),
                                group.outputs.from(first), count});
      wave.groups.resize(rows + count, &group);
    }
  }
  run_wave(frame, wave);
}

void GatedMlp::run_wave(const Frame& frame, const Wave& wave) const {
  multiply(frame, wave.widening);
  activate(frame, wave);
  multiply(frame, wave.narrowing);
}

// Few rows are cut into parts, since fetching them from the other threads' caches takes a while.
void GatedMlp::activate(const Frame& frame, const Wave& wave) const {
  const int rows = wave.rows();
  if (rows == 0) return;
  const int columns =
      round_up(divide_up(hidden_, divide_up(frame.threads, rows)), EncodedRows::kPieceColumns);
  const int parts = divide_up(hidden_, columns);
  frame.parallel(rows * parts, [&](int task, int) {
    const int row = task / parts, first = task % parts * columns;
    const int end = std::min(hidden_, first + columns);
    float *gate = gates_.in(frame.scratch)[row], *up = ups_.in(frame.scratch)[row];
    if (const Group& group = *wave.groups[row]; group.gate_bias) {
      frame.kernels.add_scaled(gate + first, group.gate_bias + first, 1, gate + first, end - first);
      frame.kernels.add_scaled(up + first, group.up_bias + first, 1, up + first, end - first);
    }
    frame.kernels.gate(gating_, up + first, gate + first, up + first, end - first);
    activated_.encode_part(frame, up, row, first, end);
  });
}

Node lower(const op::Mlp& mlp, const Operation& operation, Planner& planner) {
  const Value x = operation.inputs[0], result = operation.results[0];
  const GatedMlp gated(planner, mlp.weights, mlp.gating, planner.most_rows(x),
                       planner.most_rows(x));
  return [=, weights = mlp.weights](const Frame& frame) {
    const ExpertMatrices matrices{frame.weights.data(weights.gate), frame.weights.data(weights.up),
                                  frame.weights.data(weights.down)};
    gated.set_inputs(frame, frame[x], frame.rows(x));
    gated.run(frame, {{matrices, nullptr, frame[result], frame.rows(x)}});
  };
}

}  // namespace edge0::cpu
