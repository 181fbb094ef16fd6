// The gated delta rule, head by head.
#include <cmath>

#include "backends/cpu/recurrent.h"
#include "kernels/elementary.h"

namespace edge0::cpu {
namespace {

class DeltaRuleNode : RecurrentNode {
 public:
  DeltaRuleNode(const op::DeltaRule& rule, const Operation& operation, Planner& planner)
      : RecurrentNode(operation, planner),
        op_(rule),
        size_(rule.key_size),
        mixed_(operation.inputs[0]),
        rates_(operation.inputs[1]),
        steps_(operation.inputs[2]) {
    planner.need_per_thread(sizeof(float) * kTokens * (2 * size_ + rule.steps_per_head()));
  }

  void operator()(const Frame& frame) const {
    for_each_part(frame, op_.value_heads, [&](const Segment& segment, int head, float* scratch) {
      recur(frame, segment, head, scratch);
    });
  }

 private:
  void recur(const Frame& frame, const Segment& segment, int head, float* scratch) const {
    float *queries = scratch, *keys = queries + kTokens * size_, *decays = keys + kTokens * size_;
    float rates[kTokens];
    float* state = resume(frame, segment, head, size_ * op_.value_size);
    const int query_column = op_.key_head_of(head) * size_, keys_width = op_.key_heads * size_;
    const int value_column = head * op_.value_size, end = segment.first_row + segment.rows;
    const Rows<float> inputs = frame[mixed_], outputs = frame[result_];
    const auto rule = op_.decay_bound ? kernels::Rule::kDeltaByChannel : kernels::Rule::kDelta;

    for (int first = segment.first_row; first < end; first += kTokens) {
      const int count = std::min(kTokens, end - first);
      for (int t = 0; t < count; ++t) {
        const float* query = inputs[first + t] + query_column;
        shorten(frame, query, size_, queries + t * size_);
        shorten(frame, query + keys_width, 1, keys + t * size_);
        find_decays(frame, first + t, head, decays + t * op_.steps_per_head());
        rates[t] = elementary::sigmoid(frame[rates_][first + t][head]);
      }
      frame.kernels.recur(
          rule, {state, size_, op_.value_size, queries, keys, size_t(size_),
                 inputs[first] + 2 * keys_width + value_column, inputs.stride, decays, rates, count,
                 outputs[first] + value_column, outputs.stride});
    }
  }

  // To a length of 1 / sqrt(divisor).
  void shorten(const Frame& frame, const float* head, int divisor, float* out) const {
    const float squared = frame.kernels.sum_of_squares(head, size_) + op_.epsilon;
    scale_row(head, 1 / std::sqrt(squared * divisor), out, size_);
  }

  void find_decays(const Frame& frame, int row, int head, float* out) const {
    const int first = head * op_.steps_per_head();
    const float* steps = frame[steps_][row] + first;
    const float* biases = frame.weights.floats(op_.step_bias) + first;
    const float decay = frame.weights.floats(op_.decay)[head];
    if (op_.decay_bound == 0) {
      const float step = elementary::softplus(*steps + *biases);
      *out = elementary::exp(step * decay);
      return;
    }
    frame.kernels.add_scaled(steps, biases, 1, out, size_);
    scale_row(out, decay, out, size_);
    frame.kernels.activate(kernels::Nonlinearity::kSigmoid, out, out, size_);
    frame.kernels.exponentiate(out, 0, op_.decay_bound, out, size_);
  }

  op::DeltaRule op_;
  int size_;  // of a key
  Value mixed_, rates_, steps_;
};

}  // namespace

Node lower(const op::DeltaRule& rule, const Operation& operation, Planner& planner) {
  return DeltaRuleNode(rule, operation, planner);
}

}  // namespace edge0::cpu
