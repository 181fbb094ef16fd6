#include "graph/graph.h"

#include <algorithm>

#include "base/devices.h"
#include "base/error.h"
#include "kernels/kernels.h"

namespace edge0 {
namespace {

// Far above any real model, and low enough that products of a few extents fit their types.
constexpr int64_t kExtentLimit = 1 << 21;
constexpr int kHeadSizeLimit = 512;
constexpr int kWindowLimit = 1 << 30;

std::string describe(const std::vector<int64_t>& shape) {
  std::string text;
  for (int64_t extent : shape) text += (text.empty() ? "" : " x ") + std::to_string(extent);
  return text;
}

void require_shape(const Tensor& tensor, const std::vector<int64_t>& shape) {
  bool matches = tensor.shape.size() <= shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) matches &= tensor.extent(axis) == shape[axis];
  require(matches, Category::kAssetInvalid, "tensor ", tensor.name, " has shape ",
          describe(tensor.shape), ", but the model needs ", describe(shape));
  for (int64_t extent : shape) {
    require(extent > 0 && extent <= kExtentLimit, Category::kAssetInvalid, "tensor ", tensor.name,
            " has the impossible shape ", describe(shape));
  }
}

void require_weights(const Tensor& tensor, const std::vector<int64_t>& shape) {
  require_shape(tensor, shape);
  require(ggml_cpu_traits(tensor.type).vec_dot != nullptr, Category::kIncompatible, "tensor ",
          tensor.name, " has type ", ggml_type_name(tensor.type), ", which is not for weights");
}

void require_width(Value value, int64_t width, const char* what) {
  require(value.width == width, Category::kAssetInvalid, what, " have width ", value.width,
          ", but the model needs ", width);
}

void require_head_size(int size) {
  require(size > 0 && size <= kHeadSizeLimit && size % kernels::kHeadMultiple == 0,
          Category::kIncompatible, "a head size of ", size, " is not a multiple of ",
          kernels::kHeadMultiple, " up to ", kHeadSizeLimit);
}

void require_epsilon(float epsilon) {
  require(epsilon >= 0, Category::kAssetInvalid, "a norm's epsilon is negative");
}

void require_all_tokens(Value value) {
  require(!value.outputs_only, Category::kInvalidArgument, "this operation needs every token");
}

// The first is chosen for the kinds that declare a state.
template <class Kind>
auto state_of(const Kind& kind, int) -> decltype(StateNeed(kind.state())) {
  return kind.state();
}
template <class Kind>
StateNeed state_of(const Kind&, long) {
  return {};
}

}  // namespace

Value Graph::embed(op::Embed embed) {
  const int width = embed.table->extent(0);
  vocabulary_ = use_matrix(embed.table, width);
  return append(std::move(embed), {}, width);
}

Value Graph::norm(Value x, op::Norm norm) {
  require_epsilon(norm.epsilon);
  use_floats(norm.weight, {x.width});
  return append(std::move(norm), {x}, x.width);
}

std::vector<Value> Graph::linear(Value x, op::Linear linear) {
  require(!linear.projections.empty(), Category::kInvalidArgument, "a linear needs a projection");
  std::vector<int> widths;
  for (const auto& [weight, bias] : linear.projections) {
    widths.push_back(use_matrix(weight, x.width));
    if (bias) use_floats(bias, {widths.back()});
  }
  return append(std::move(linear), {x}, widths, x.outputs_only);
}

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

Value Graph::rotation(op::Rotation rotation) {
  const int width = rotation.width;
  require(width > 0 && width <= kHeadSizeLimit && width % 2 == 0, Category::kAssetInvalid,
          "the rotary width ", width, " is impossible");
  if (rotation.divisors) use_floats(rotation.divisors, {width / 2});
  return append(std::move(rotation), {}, width);
}

Value Graph::attention(Value queries, Value keys, Value values, std::optional<Value> rotation,
                       op::Attention attention) {
  const int size = attention.head_size, query_size = attention.gated ? 2 * size : size;
  require_head_size(size);
  require_all_tokens(queries);
  require_epsilon(attention.epsilon);
  attention.key_heads = std::max(1, keys.width / size);
  attention.heads =
      std::max(1, queries.width / query_size / attention.key_heads) * attention.key_heads;
  require_width(queries, attention.heads * query_size, "the queries");
  require_width(keys, attention.key_heads * size, "the keys");
  require_width(values, keys.width, "the values");
  require(attention.window >= 0 && attention.window <= kWindowLimit, Category::kAssetInvalid,
          "the attention window ", attention.window, " is impossible");
  if (attention.query_norm) use_floats(attention.query_norm, {size});
  if (attention.key_norm) use_floats(attention.key_norm, {size});
  std::vector<Value> inputs{queries, keys, values};
  if (rotation) {
    require(rotation->width <= size, Category::kAssetInvalid, "the rotary width ", rotation->width,
            " is more than the head size ", size);
    inputs.push_back(*rotation);
  }
  const int width = attention.heads * size;
  return append(std::move(attention), inputs, width);
}

Value Graph::mlp(Value x, MlpWeights weights) {
  const int hidden = use_matrix(weights.gate, x.width);
  require_shape(*weights.up, {x.width, hidden});
  use_matrix(weights.up, x.width);
  const int width = use_matrix(weights.down, hidden);
  return append(op::Mlp{std::move(weights)}, {x}, width);
}

Value Graph::experts(Value x, op::Experts experts) {
  const int count = use_matrix(experts.router, x.width);
  const int64_t hidden = experts.weights.gate->extent(1);
  require_weights(*experts.weights.gate, {x.width, hidden, count});
  require_weights(*experts.weights.up, {x.width, hidden, count});
  require_weights(*experts.weights.down, {hidden, x.width, count});
  require(experts.used > 0 && experts.used <= count, Category::kAssetInvalid, "the model uses ",
          experts.used, " of ", count, " experts");
  require(expert_layers_.empty() || expert_layers_.front().count() == count,
          Category::kIncompatible, "the layers differ in their number of experts");
  expert_layers_.push_back(experts);
  return append(std::move(experts), {x}, x.width);
}

Value Graph::delta_rule(Value mixed, Value gates, Value rates, Value steps, op::DeltaRule rule) {
  require_all_tokens(mixed);
  require_epsilon(rule.epsilon);
  use_floats(rule.convolution, {rule.taps(), mixed.width});
  use_floats(rule.decay, {rates.width});
  use_floats(rule.step_bias, {rates.width});
  use_floats(rule.norm, {rule.value_size()});
  require_head_size(rule.key_size);
  require_head_size(rule.value_size());
  require(rule.taps() > 1 && rule.taps() <= rule.kMostTaps, Category::kIncompatible,
          "a convolution needs 2 to ", rule.kMostTaps, " taps, not ", rule.taps());
  require(rule.key_heads > 0 && rule.value_heads() % rule.key_heads == 0, Category::kAssetInvalid,
          rule.value_heads(), " value heads cannot share ", rule.key_heads, " key heads");
  require_width(gates, int64_t{rule.value_heads()} * rule.value_size(), "the output gates");
  require_width(mixed, int64_t{2} * rule.key_heads * rule.key_size + gates.width,
                "the queries, keys and values");
  require_width(steps, rule.value_heads(), "the time steps");
  return append(std::move(rule), {mixed, gates, rates, steps}, gates.width);
}

void Graph::require_complete() const {
  require(vocabulary_ > 0 && logits().outputs_only && operations_.back().results.size() == 1,
          Category::kInvalidArgument, "the graph does not lead from tokens to logits");
  require_width(logits(), vocabulary_, "the logits");
}

template <class Kind>
std::vector<Value> Graph::append(Kind kind, std::vector<Value> inputs,
                                 const std::vector<int>& widths, bool outputs_only) {
  for (Value input : inputs) {
    require(input.id < value_count() && input.outputs_only == inputs.front().outputs_only,
            Category::kInvalidArgument, "an operation's inputs do not have the same rows");
  }
  std::vector<Value> results;
  for (int width : widths) {
    results.push_back({value_count(), width, outputs_only});
    producers_.push_back(operations_.size());
  }
  const StateNeed state = state_of(kind, 0);
  recurrent_ |= std::holds_alternative<RecurrentState>(state);
  operations_.push_back({std::move(kind), std::move(inputs), results, state});
  return results;
}

template <class Kind>
Value Graph::append(Kind kind, std::vector<Value> inputs, int width) {
  const bool outputs_only = !inputs.empty() && inputs.front().outputs_only;
  return append(std::move(kind), std::move(inputs), {width}, outputs_only).front();
}

int Graph::use_matrix(const TensorRef& tensor, int columns) {
  require_weights(*tensor, {columns, tensor->extent(1)});
  keep(tensor);
  return tensor->extent(1);
}

void Graph::use_floats(const TensorRef& tensor, const std::vector<int64_t>& shape) {
  require_shape(*tensor, shape);
  require(tensor->type == GGML_TYPE_F32, Category::kIncompatible, "tensor ", tensor->name,
          " has type ", ggml_type_name(tensor->type), ", but must be f32");
  keep(tensor);
}

void Graph::keep(const TensorRef& tensor) {
  if (std::find(dense_weights_.begin(), dense_weights_.end(), tensor) == dense_weights_.end()) {
    dense_weights_.push_back(tensor);
  }
}

}  // namespace edge0
