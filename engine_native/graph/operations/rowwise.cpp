#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {

namespace {

int group_width(Value x, int groups) {
  require(groups > 0 && x.width % groups == 0, Category::kAssetInvalid, "a width of ", x.width,
          " does not make ", groups, " groups");
  return x.width / groups;
}

}  // namespace

Value Graph::norm(Value x, op::Norm norm) {
  require_epsilon(norm.epsilon);
  const int size = group_width(x, norm.groups);
  if (norm.weight && norm.weight->extent(1) > 1) {
    use_floats(norm.weight, {size, norm.groups});
  } else if (norm.weight) {
    use_floats(norm.weight, {size});
  }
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

Value Graph::columns(Value x, op::Columns columns) {
  const int size = group_width(x, columns.groups);
  require(columns.first >= 0 && columns.count > 0 && columns.count <= size - columns.first,
          Category::kAssetInvalid, "a width of ", size, " has no ", columns.count, " columns from ",
          columns.first, " on");
  return append(columns, {x}, columns.count * columns.groups);
}

Value Graph::join(Value x, Value y, int groups) {
  return append(op::Join{groups}, {x, y},
                (group_width(x, groups) + group_width(y, groups)) * groups);
}

Value Graph::add(Value x, Value y, float scale) {
  require_width(y, x.width, "a block's outputs");
  return append(op::Add{scale}, {x, y}, x.width);
}

Value Graph::scale(Value x, float scale, TensorRef factor) {
  if (factor) use_floats(factor, {1});
  return append(op::Scale{scale, std::move(factor)}, {x}, x.width);
}

Value Graph::gate(Value x, Value gates, kernels::Gating gating) {
  require_width(gates, x.width, "the gates");
  return append(op::Gate{gating}, {x, gates}, x.width);
}

Value Graph::sigmoid_gate(Value x, Value gate) {
  group_width(x, gate.width);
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
