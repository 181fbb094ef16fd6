// What adapters add to products. Each of a step's adapters is computed for all its tokens, and a
// mask keeps it to its own.
#pragma once

#include <functional>

#include "backends/ggml/builder.h"
#include "graph/graph.h"

namespace edge0::ggml {

struct AdapterMask {
  int adapter;
  ggml_tensor* tokens;  // [1][tokens]: 1 for its own, else 0
};

class LowRanks {
 public:
  // The product of a factor, or of the experts' own parts of it, with an input.
  using Multiply = std::function<ggml_tensor*(const TensorRef& factor, ggml_tensor* input)>;

  LowRanks(Builder& builder, const Graph& graph, std::vector<AdapterMask> masks, Multiply multiply)
      : g(builder), graph_(graph), masks_(std::move(masks)), multiply_(std::move(multiply)) {}

  bool changes(const TensorRef& weight) const;
  // Adds to `product`, which is that of the weight and x, in place.
  ggml_tensor* add(const TensorRef& weight, ggml_tensor* x, ggml_tensor* product) const;

 private:
  ggml_tensor* mask_of(const LowRank& factors) const;

  Builder& g;
  const Graph& graph_;
  std::vector<AdapterMask> masks_;
  Multiply multiply_;
};

// The most tensors that one adapter adds to one product.
constexpr size_t kTensorsPerLowRank = 12;

}  // namespace edge0::ggml
