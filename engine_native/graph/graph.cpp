#include "graph/graph.h"

#include "graph/checks.h"

namespace edge0 {
namespace {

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

Graph Graph::borrowing(const Graph& base) {
  Graph graph;
  graph.borrowed_ = base.dense_weights_;
  return graph;
}

void Graph::require_complete() const {
  require(vocabulary_ > 0 && output().outputs_only && operations_.back().results.size() == 1,
          Category::kInvalidArgument, "the graph does not lead from tokens to outputs");
}

std::vector<Value> Graph::append(Operation::Kind kind, std::vector<Value> inputs,
                                 const std::vector<int>& widths, bool outputs_only) {
  for (Value input : inputs) {
    require(input.id < value_count(), Category::kInvalidArgument, "a value is of another graph");
    // Attention finds its angles by position.
    const bool is_rotation = std::holds_alternative<op::Rotation>(producer(input).kind);
    require(is_rotation || input.outputs_only == inputs.front().outputs_only,
            Category::kInvalidArgument, "an operation's inputs do not have the same rows");
  }
  std::vector<Value> results;
  for (int width : widths) {
    results.push_back({value_count(), width, outputs_only});
    producers_.push_back(operations_.size());
  }
  const StateNeed state = std::visit([](const auto& own) { return state_of(own, 0); }, kind);
  recurrent_ |= std::holds_alternative<RecurrentState>(state);
  operations_.push_back({std::move(kind), std::move(inputs), results, state});
  return results;
}

Value Graph::append(Operation::Kind kind, std::vector<Value> inputs, int width) {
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

TensorRef Graph::use_squeezed(const TensorRef& tensor, const std::vector<int64_t>& shape) {
  auto squeezed = std::make_shared<Tensor>(*tensor);
  std::vector<int64_t>& extents = squeezed->shape;
  extents.erase(std::remove(extents.begin(), extents.end(), 1), extents.end());
  if (extents == tensor->shape) squeezed = tensor;
  use_floats(squeezed, shape);
  return squeezed;
}

void Graph::keep(const TensorRef& tensor) {
  const auto is_in = [&](const std::vector<TensorRef>& list) {
    return std::find(list.begin(), list.end(), tensor) != list.end();
  };
  if (!is_in(dense_weights_) && !is_in(borrowed_)) dense_weights_.push_back(tensor);
}

}  // namespace edge0
