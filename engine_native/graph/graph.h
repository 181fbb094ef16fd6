// A model's forward pass as coarse operations, free of devices and of the shape of a step.
// Each call checks its shapes and types, so that a lowering can trust them.
#pragma once

#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "graph/operations/attention.h"
#include "graph/operations/inputs.h"
#include "graph/operations/linear.h"
#include "graph/operations/low_rank.h"
#include "graph/operations/mlp.h"
#include "graph/operations/recurrent.h"
#include "graph/operations/rowwise.h"
#include "graph/state_need.h"

namespace edge0 {

// A matrix of activations, with a row for each token of the step.
struct Value {
  int id;
  int width;
  bool outputs_only;  // it has rows only for the tokens whose logits are wanted
};

struct Operation {
  using Kind = std::variant<op::Embed, op::LookUp, op::Places, op::Given, op::Norm, op::LayerNorm,
                            op::Activate, op::Add, op::Scale, op::Gate, op::SigmoidGate,
                            op::Columns, op::Join, op::KeepOutputs, op::Pool, op::Linear,
                            op::HeadLinear, op::Rotation, op::Attention, op::WholeAttention,
                            op::Mlp, op::Experts, op::Convolution, op::DeltaRule, op::StateSpace>;

  Kind kind;
  std::vector<Value> inputs;
  std::vector<Value> results;
  StateNeed state;  // what the kind's state() gives, if it has one
};

// The last operation's result is the output: logits, an embedding or a score.
class Graph {
 public:
  // One whose model loads beside that of `base`, and finds there the weights that both use.
  static Graph borrowing(const Graph& base);

  Value embed(op::Embed embed);
  Value look_up(op::LookUp look_up);
  Value places(Value x, op::Places places);
  Value given(int width);
  Value norm(Value x, op::Norm norm);
  Value layer_norm(Value x, op::LayerNorm norm);
  Value activate(Value x, kernels::Nonlinearity function);
  std::vector<Value> linear(Value x, op::Linear linear);
  Value head_linear(Value x, op::HeadLinear linear);
  Value add(Value x, Value y, float scale);
  Value scale(Value x, float scale, TensorRef factor = nullptr);
  Value gate(Value x, Value gates, kernels::Gating gating);
  Value sigmoid_gate(Value x, Value gate);
  Value columns(Value x, op::Columns columns);
  Value join(Value x, Value y, int groups = 1);
  Value keep_outputs(Value x);
  Value pool(Value x, bool mean);
  Value rotation(op::Rotation rotation);
  Value attention(Value queries, Value keys, std::optional<Value> values,
                  std::optional<Value> rotation, op::Attention attention);
  // The attention that gave `earlier`, over its keys and values, for other queries.
  Value attention_again(Value queries, Value earlier, TensorRef query_norm);
  Value whole_attention(Value queries, Value keys, Value values, op::WholeAttention attention);
  Value mlp(Value x, MlpWeights weights, kernels::Gating gating = {});
  Value experts(Value x, op::Experts experts, std::optional<Value> routed_by = {});
  Value convolution(Value x, op::Convolution convolution);
  Value delta_rule(Value mixed, Value rates, Value steps, op::DeltaRule rule);
  Value state_space(Value mixed, Value steps, op::StateSpace space);

  // Once the operations are all there, and adapter by adapter. `weight` is a tensor of the model's
  // file, which the operations may use in parts.
  void adapt(const Tensor& weight, const LowRank& update);

  // Throws unless the graph leads from tokens to outputs.
  void require_complete() const;

  const std::vector<Operation>& operations() const { return operations_; }
  const Operation& producer(Value value) const { return operations_[producers_[value.id]]; }
  int index_of(const Operation& operation) const { return &operation - operations_.data(); }
  int value_count() const { return producers_.size(); }
  Value output() const { return operations_.back().results.back(); }
  // What the output is computed from.
  Value hidden() const { return operations_.back().inputs.front(); }

  // Every tensor once, apart from borrowed ones and the stacks of routed experts.
  const std::vector<TensorRef>& dense_weights() const { return dense_weights_; }
  const std::vector<op::Experts>& expert_layers() const { return expert_layers_; }
  // At most one for each adapter.
  const std::vector<LowRank>& low_ranks(const TensorRef& weight) const;
  int adapters() const { return adapters_; }
  int vocabulary() const { return vocabulary_; }
  bool recurrent() const { return recurrent_; }
  // Whether a step reads from a file for each token.
  bool looks_up() const { return looks_up_; }
  // Whether a segment must be a whole text, with one output.
  bool whole_texts() const { return whole_texts_; }
  int positions() const { return positions_; }  // that a table of them has; 0: there is none
  bool borrows() const { return !borrowed_.empty(); }
  int given_width() const { return given_width_; }

 private:
  std::vector<Value> append(Operation::Kind kind, std::vector<Value> inputs,
                            const std::vector<int>& widths, bool outputs_only);
  Value append(Operation::Kind kind, std::vector<Value> inputs, int width);
  // These check a tensor and list it as a dense weight. The matrix's row count is returned.
  int use_matrix(const TensorRef& tensor, int columns);
  void use_floats(const TensorRef& tensor, const std::vector<int64_t>& shape);
  // The same for floats whose file may give them further axes of length 1.
  TensorRef use_squeezed(const TensorRef& tensor, const std::vector<int64_t>& shape);
  void keep(const TensorRef& tensor);

  std::vector<Operation> operations_;
  std::vector<int> producers_;  // by value
  std::vector<TensorRef> dense_weights_, borrowed_;
  std::vector<op::Experts> expert_layers_;
  std::map<const Tensor*, std::vector<LowRank>> low_ranks_;
  int adapters_ = 0, vocabulary_ = 0, positions_ = 0, given_width_ = 0;
  bool recurrent_ = false, whole_texts_ = false, looks_up_ = false;
};

}  // namespace edge0
