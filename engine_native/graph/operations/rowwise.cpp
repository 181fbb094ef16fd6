#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {

Value Graph::norm(Value x, op::Norm norm) {
  require_epsilon(norm.epsilon);
  if (norm.weight) use_floats(norm.weight, {x.width});
  return append(std::move(norm), {x}, x.width);
}

Value Graph::layer_norm(Value x, op::LayerNorm norm) {
  require_epsilon(norm.epsilon);
  use_floats(norm.weight, {x.width});
  use_floats(norm.bias, {x.width});
  return append(std::move(norm), {x}, x.width);
}

Value Graph::activate(Value x, kernels::Nonlinearity function) {
  return append(op::Activate{function}, {x}, x.width);
}

Value Graph::join(Value x, Value y) { return append(op::Join{}, {x, y}, x.width + y.width); }

Value Graph::add(Value x, Value y, float scale) {
  require_width(y, x.width, "a block's outputs");
  return append(op::Add{scale}, {x, y}, x.width);
}

Value Graph::scale(Value x, float scale) { return append(op::Scale{scale}, {x}, x.width); }

Value Graph::sigmoid_gate(Value x, Value gate) {
  require_width(gate, 1, "the gates");
  return append(op::SigmoidGate{}, {x, gate}, x.width);
}

Value Graph::keep_outputs(Value x) {
  require_all_tokens(x);
  return append(op::KeepOutputs{}, {x}, {x.width}, /*outputs_only=*/true).front();
}

Value Graph::pool(Value x, bool mean) {
  require_all_tokens(x);
  whole_texts_ = true;
  return append(op::Pool{mean}, {x}, {x.width}, /*outputs_only=*/true).front();
}

}  // namespace edge0
