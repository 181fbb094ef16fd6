// A gated delta-rule layer: a short causal convolution, the recurrence, and a gated norm.
#include <cmath>

#include "backends/cpu/node.h"
#include "kernels/elementary.h"

namespace edge0::cpu {
namespace {

class DeltaRuleNode {
 public:
  DeltaRuleNode(const op::DeltaRule& rule, const Operation& operation, Planner& planner)
      : op_(rule),
        mixed_(operation.inputs[0]),
        gates_(operation.inputs[1]),
        rates_(operation.inputs[2]),
        steps_(operation.inputs[3]),
        result_(operation.results[0]),
        cells_(rule.key_size * rule.value_size()),
        state_(planner.state_of(operation)),
        convolved_(
            planner.scratch.take<float>(planner.options.step_rows, padded_width(rule.channels()))) {
    const int widest = std::max(rule.key_size, rule.value_size());
    planner.need_per_thread(sizeof(float) *
                            std::max((rule.taps() + 1) * widest, 2 * planner.options.step_rows));
  }

  void operator()(const Frame& frame) const {
    for_each_head(frame, 2 * op_.key_heads + op_.value_heads(), &DeltaRuleNode::convolve);
    for_each_head(frame, op_.value_heads(), &DeltaRuleNode::recur);
  }

 private:
  using Phase = void (DeltaRuleNode::*)(const Frame&, const Segment&, int head,
                                        float* scratch) const;

  void for_each_head(const Frame& frame, int heads, Phase phase) const {
    frame.parallel(frame.step.segments.size() * heads, [&](int task, int thread) {
      (this->*phase)(frame, frame.step.segments[task / heads], task % heads,
                     reinterpret_cast<float*>(frame.thread_scratch[thread]));
    });
  }

  // The state that a segment starts from, unless it is at position 0, and the one that it leaves.
  const float* before(const Frame& frame, const Segment& segment) const {
    return reinterpret_cast<float*>(frame.pages(segment, state_).pages.front() + state_.offset);
  }
  float* after(const Frame& frame, const Segment& segment) const {
    return reinterpret_cast<float*>(frame.pages(segment, state_).pages.back() + state_.offset);
  }

  // The channels are the query heads, the key heads, then the value heads.
  int first_channel(int head) const {
    const int key_sized = std::min(head, 2 * op_.key_heads);
    return key_sized * op_.key_size + (head - key_sized) * op_.value_size();
  }

  void convolve(const Frame& frame, const Segment& segment, int head, float* scratch) const {
    const int first = first_channel(head), size = first_channel(head + 1) - first;
    const int tap_count = op_.taps(), tail = tap_count - 1;
    const float* kernel = frame.weights.floats(op_.convolution) + first * tap_count;
    float *taps = scratch, *zeros = taps + tap_count * size;
    for (int t = 0; t < tap_count; ++t) {
      for (int i = 0; i < size; ++i) taps[t * size + i] = kernel[i * tap_count + t];
    }
    std::fill_n(zeros, size, 0.0f);

    // Negative tokens are those before the segment.
    const auto input = [&](int token) -> const float* {
      if (token >= 0) return frame[mixed_][segment.first_row + token] + first;
      if (segment.position == 0) return zeros;
      return before(frame, segment) + (tail + token) * op_.channels() + first;
    };
    for (int token = 0; token < segment.rows; ++token) {
      const float* window[op::DeltaRule::kMostTaps];
      for (int t = 0; t < tap_count; ++t) window[t] = input(token - tail + t);
      float* out = convolved_.in(frame.scratch)[segment.first_row + token] + first;
      frame.kernels.convolve(window, taps, tap_count, out, size);
      if (head >= 2 * op_.key_heads) continue;
      // Keys get unit length, and queries 1 / sqrt(size).
      const float squared = frame.kernels.sum_of_squares(out, size) + op_.epsilon;
      const float scale = 1 / std::sqrt(head < op_.key_heads ? squared * size : squared);
      for (int i = 0; i < size; ++i) out[i] *= scale;
    }
    for (int t = 0; t < tail; ++t) {
      std::copy_n(input(segment.rows - tail + t), size,
                  after(frame, segment) + t * op_.channels() + first);
    }
  }

  void recur(const Frame& frame, const Segment& segment, int head, float* scratch) const {
    float *decays = scratch, *rates = scratch + segment.rows;
    for (int token = 0; token < segment.rows; ++token) {
      const int row = segment.first_row + token;
      const float raw = frame[steps_][row][head] + frame.weights.floats(op_.step_bias)[head];
      const float step = elementary::softplus(raw);
      decays[token] = elementary::exp(step * frame.weights.floats(op_.decay)[head]);
      rates[token] = elementary::sigmoid(frame[rates_][row][head]);
    }

    const size_t matrix_offset = op_.state().plain + head * cells_;
    float* matrix = after(frame, segment) + matrix_offset;
    if (segment.position == 0) {
      std::fill_n(matrix, cells_, 0.0f);
    } else {
      std::copy_n(before(frame, segment) + matrix_offset, cells_, matrix);
    }

    const int size = op_.value_size(), key_head = head % op_.key_heads;
    const Rows<float> inputs = convolved_.in(frame.scratch).from(segment.first_row);
    const Rows<float> outputs = frame[result_].from(segment.first_row);
    frame.kernels.delta_rule({matrix, op_.key_size, size, inputs[0] + first_channel(key_head),
                              inputs[0] + first_channel(op_.key_heads + key_head),
                              inputs[0] + first_channel(2 * op_.key_heads + head), inputs.stride,
                              decays, rates, segment.rows, outputs[0] + head * size,
                              outputs.stride});

    for (int token = 0; token < segment.rows; ++token) {
      float* out = outputs[token] + head * size;
      frame.normalize(out, op_.norm, op_.epsilon, out);
      frame.kernels.silu_gate(out, frame[gates_][segment.first_row + token] + head * size, out,
                              size);
    }
  }

  op::DeltaRule op_;
  Value mixed_, gates_, rates_, steps_, result_;
  size_t cells_;  // of one head's matrix
  StatePlace state_;
  Place<float> convolved_;
};

}  // namespace

Node lower(const op::DeltaRule& rule, const Operation& operation, Planner& planner) {
  return DeltaRuleNode(rule, operation, planner);
}

}  // namespace edge0::cpu
