// A model's forward pass as coarse operations, free of devices and of the shape of a step.
// Each call checks its shapes and types, so that a lowering can trust them.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "files/tensor.h"
#include "graph/state_need.h"

namespace edge0 {

// A matrix of activations, with a row for each token of the step.
struct Value {
  int id;
  int width;
  bool outputs_only;  // it has rows only for the tokens whose logits are wanted
};

struct Projection {
  TensorRef weight;
  TensorRef bias;  // may be null
};

// down(silu(gate(x)) * up(x)). For routed experts, each tensor is a stack of matrices.
struct MlpWeights {
  TensorRef gate, up, down;

  size_t matrix_bytes() const {
    return gate->matrix_bytes() + up->matrix_bytes() + down->matrix_bytes();
  }
};

namespace op {

struct Embed {
  TensorRef table;
  float scale;
};

// inputs: x
struct Norm {
  TensorRef weight;
  float epsilon;
};

// inputs: x. One result for each projection.
struct Linear {
  std::vector<Projection> projections;
};

// inputs: x, y. Gives x + scale * y.
struct Add {
  float scale;
};

// inputs: x. Gives scale * x.
struct Scale {
  float scale;
};

// inputs: x, and a gate of width 1. Gives x * sigmoid(gate).
struct SigmoidGate {};

// inputs: x. Drops the rows whose logits are not wanted.
struct KeepOutputs {};

// The rotary angles of each token: position * scale * base^(-2i / width) / divisors[i].
struct Rotation {
  int width;  // the leading part of a head that turns
  float base;
  float scale;
  TensorRef divisors;  // may be null
};

// inputs: queries, keys, values, and a Rotation's result if the layer has one.
struct Attention {
  int head_size;
  float scale;
  int window;                      // how many positions a query sees; 0: all
  bool interleaved;                // a rotary pair is two neighbours, not one from each half
  bool gated;                      // each query head is followed by a sigmoid gate for its output
  TensorRef query_norm, key_norm;  // over each head; may be null
  float epsilon;
  // Derived by the graph.
  int heads = 0, key_heads = 0;

  PositionalState state() const { return {key_heads, head_size, window}; }
};

// inputs: x
struct Mlp {
  MlpWeights weights;
};

// inputs: x. The weighted sum of the `used` experts that the router scores highest.
struct Experts {
  TensorRef router;
  MlpWeights weights;
  int used;
  bool normalize;  // the weights of the chosen experts sum to 1

  int count() const { return router->extent(1); }
};

// inputs: queries, keys and values side by side; output gates; rates; time steps.
// Value head h pairs with key head h % key_heads.
struct DeltaRule {
  static constexpr int kMostTaps = 16;

  int key_heads, key_size;
  TensorRef convolution;  // [channels][taps]
  TensorRef decay;        // for each value head; the log of its decay for a time step of 1
  TensorRef step_bias;
  TensorRef norm;  // over each value head
  float epsilon;

  int value_heads() const { return decay->extent(0); }
  int value_size() const { return norm->extent(0); }
  int taps() const { return convolution->extent(0); }
  int channels() const { return convolution->extent(1); }
  // The last inputs as [taps - 1][channels], then a vector of key_size for each value.
  RecurrentState state() const {
    return {int64_t{taps() - 1} * channels(), int64_t{value_heads()} * value_size(), key_size};
  }
};

}  // namespace op

struct Operation {
  std::variant<op::Embed, op::Norm, op::Linear, op::Add, op::Scale, op::SigmoidGate,
               op::KeepOutputs, op::Rotation, op::Attention, op::Mlp, op::Experts, op::DeltaRule>
      kind;
  std::vector<Value> inputs;
  std::vector<Value> results;
  StateNeed state;  // what the kind's state() gives, if it has one
};

// The last operation's result is the logits.
class Graph {
 public:
  Value embed(op::Embed embed);
  Value norm(Value x, op::Norm norm);
  std::vector<Value> linear(Value x, op::Linear linear);
  Value add(Value x, Value y, float scale);
  Value scale(Value x, float scale);
  Value sigmoid_gate(Value x, Value gate);
  Value keep_outputs(Value x);
  Value rotation(op::Rotation rotation);
  Value attention(Value queries, Value keys, Value values, std::optional<Value> rotation,
                  op::Attention attention);
  Value mlp(Value x, MlpWeights weights);
  Value experts(Value x, op::Experts experts);
  Value delta_rule(Value mixed, Value gates, Value rates, Value steps, op::DeltaRule rule);

  // Throws unless the graph leads from tokens to their logits.
  void require_complete() const;

  const std::vector<Operation>& operations() const { return operations_; }
  const Operation& producer(Value value) const { return operations_[producers_[value.id]]; }
  int index_of(const Operation& operation) const { return &operation - operations_.data(); }
  int value_count() const { return producers_.size(); }
  Value logits() const { return operations_.back().results.back(); }

  // Every tensor once, apart from the stacks of routed experts.
  const std::vector<TensorRef>& dense_weights() const { return dense_weights_; }
  const std::vector<op::Experts>& expert_layers() const { return expert_layers_; }
  int vocabulary() const { return vocabulary_; }
  bool recurrent() const { return recurrent_; }

 private:
  template <class Kind>
  std::vector<Value> append(Kind kind, std::vector<Value> inputs, const std::vector<int>& widths,
                            bool outputs_only);
  template <class Kind>
  Value append(Kind kind, std::vector<Value> inputs, int width);
  // These check a tensor and list it as a dense weight. The matrix's row count is returned.
  int use_matrix(const TensorRef& tensor, int columns);
  void use_floats(const TensorRef& tensor, const std::vector<int64_t>& shape);
  void keep(const TensorRef& tensor);

  std::vector<Operation> operations_;
  std::vector<int> producers_;  // by value
  std::vector<TensorRef> dense_weights_;
  std::vector<op::Experts> expert_layers_;
  int vocabulary_ = 0;
  bool recurrent_ = false;
};

}  // namespace edge0
