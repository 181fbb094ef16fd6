#include "backends/cpu/gated_mlp.h"

#include <utility>

namespace edge0::cpu {
namespace {

// A wave's hidden rows should stay cached, yet be enough to repay reading the weights.
constexpr int kWaveFloats = 1 << 18;
constexpr int kLeastWaveRows = 264;

}  // namespace

GatedMlp::GatedMlp(Planner& planner, MlpWeights shapes, kernels::Gating gating, Value x, int uses)
    : shapes_(std::move(shapes)),
      gating_(gating),
      x_(x),
      hidden_(shapes_.gate->extent(1)),
      wave_rows_(
          std::min(planner.most_rows(x) * uses, std::max(kLeastWaveRows, kWaveFloats / hidden_))),
      inputs_(planner, {shapes_.gate, shapes_.up}, planner.most_rows(x)),
      activated_(planner, {shapes_.down}, wave_rows_),
      gates_(planner.scratch.take<float>(wave_rows_, padded_width(hidden_))),
      ups_(planner.scratch.take<float>(wave_rows_, padded_width(hidden_))),
      for_gate_(planner, shapes_.gate, x, wave_rows_),
      for_up_(planner, shapes_.up, x, wave_rows_),
      for_down_(planner, shapes_.down, x, wave_rows_) {}

void GatedMlp::run(const Frame& frame, const std::vector<Group>& groups) const {
  Wave wave;
  for (const Group& group : groups) {
    const int part = divide_up(group.count, std::max(1, divide_up(group.count, wave_rows_)));
    for (int first = 0; first < group.count; first += part) {
      const int count = std::min(part, group.count - first);
      if (wave.rows() + count > wave_rows_) run_wave(frame, std::exchange(wave, {}));
      extend(frame, wave, group, first, count);
    }
  }
  run_wave(frame, wave);
}

void GatedMlp::extend(const Frame& frame, Wave& wave, const Group& group, int first,
                      int count) const {
  const auto [gate, up, down] = group.matrices;
  const Rows<float> gates = gates_.in(frame.scratch).from(wave.rows()),
                    ups = ups_.in(frame.scratch).from(wave.rows());
  const Rows<float> outputs = group.outputs.from(first);
  const auto encoded = [&](int consumer) {
    return inputs_.for_consumer(frame, consumer).pick(group.input_rows).from(first);
  };
  wave.widening.push_back({shapes_.gate.get(), gate, encoded(0), gates, count});
  wave.widening.push_back({shapes_.up.get(), up, encoded(1), ups, count});
  wave.narrowing.push_back({shapes_.down.get(), down,
                            activated_.for_consumer(frame, 0).from(wave.rows()), outputs, count});

  const auto use = [&](Rows<float> from, Rows<float> to) {
    return LowRanks::Use{from, to, count, group.input_rows, first, group.expert, wave.rows()};
  };
  const Rows<float> inputs = frame[x_].pick(group.input_rows).from(first);
  for_gate_.list(frame, use(inputs, gates), wave.widening_updates);
  for_up_.list(frame, use(inputs, ups), wave.widening_updates);
  for_down_.list(frame, use(ups, outputs), wave.narrowing_updates);
  wave.groups.resize(wave.rows() + count, &group);
}

void GatedMlp::run_wave(const Frame& frame, const Wave& wave) const {
  multiply(frame, wave.widening, wave.widening_updates);
  activate(frame, wave);
  multiply(frame, wave.narrowing, wave.narrowing_updates);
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
  const GatedMlp gated(planner, mlp.weights, mlp.gating, x, /*uses=*/1);
  return [=, weights = mlp.weights](const Frame& frame) {
    const ExpertMatrices matrices{frame.weights.data(weights.gate), frame.weights.data(weights.up),
                                  frame.weights.data(weights.down)};
    gated.encode_inputs(frame);
    gated.run(frame, {{matrices, nullptr, frame[result], frame.rows(x)}});
  };
}

}  // namespace edge0::cpu
