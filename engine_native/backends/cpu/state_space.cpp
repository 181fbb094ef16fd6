// Mamba-2, head by head. To the kernel, x is a value, B a key and C a query.
#include "backends/cpu/recurrent.h"
#include "kernels/elementary.h"

namespace edge0::cpu {
namespace {

class StateSpaceNode : RecurrentNode {
 public:
  StateSpaceNode(const op::StateSpace& space, const Operation& operation, const Planner& planner)
      : RecurrentNode(operation, planner),
        op_(space),
        mixed_(operation.inputs[0]),
        steps_(operation.inputs[1]) {}

  void operator()(const Frame& frame) const {
    for_each_part(frame, op_.heads,
                  [&](const Segment& segment, int head, float*) { recur(frame, segment, head); });
  }

 private:
  void recur(const Frame& frame, const Segment& segment, int head) const {
    const int size = op_.head_size, depth = op_.state_size, column = head * size;
    const int key_column = result_.width + head / (op_.heads / op_.groups) * depth;
    const int query_column = key_column + op_.groups * depth;
    const float decay = frame.weights.floats(op_.decay)[head];
    const float step_bias = frame.weights.floats(op_.step_bias)[head];
    const float skip = frame.weights.floats(op_.skip)[head];
    const Rows<float> inputs = frame[mixed_], outputs = frame[result_];
    float* state = resume(frame, segment, head, size * depth);

    const int end = segment.first_row + segment.rows;
    for (int first = segment.first_row; first < end; first += kTokens) {
      const int count = std::min(kTokens, end - first);
      float steps[kTokens], decays[kTokens];
      for (int t = 0; t < count; ++t) {
        steps[t] = elementary::softplus(frame[steps_][first + t][head] + step_bias);
      }
      frame.kernels.exponentiate(steps, 0, decay, decays, count);
      frame.kernels.recur(
          kernels::Rule::kStateSpace,
          {state, depth, size, inputs[first] + query_column, inputs[first] + key_column,
           inputs.stride, inputs[first] + column, inputs.stride, decays, steps, count,
           outputs[first] + column, outputs.stride});
      for (int row = first; row < first + count; ++row) {
        float* out = outputs[row] + column;
        frame.kernels.add_scaled(out, inputs[row] + column, skip, out, size);
      }
    }
  }

  op::StateSpace op_;
  Value mixed_, steps_;
};

}  // namespace

Node lower(const op::StateSpace& space, const Operation& operation, Planner& planner) {
  return StateSpaceNode(space, operation, planner);
}

}  // namespace edge0::cpu
