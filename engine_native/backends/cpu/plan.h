#pragma once

#include <ggml-cpp.h>

#include <vector>

#include "backends/cpu/node.h"

namespace edge0::cpu {

// A graph lowered to our own kernels, once for steps of every shape: row counts and positions are
// data. It is a GGML graph of custom nodes, so that GGML's allocator places the activations.
class Plan {
 public:
  Plan(const Graph& graph, const ModelOptions& options);

  size_t activation_bytes() const { return activation_bytes_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  size_t thread_bytes() const { return thread_bytes_; }

  // Takes activation_bytes, which the caller has had admitted, and returns each value's rows.
  std::vector<Rows<float>> allocate();
  void run(const Frame& frame) const;

 private:
  ggml_context_ptr context_;
  ggml_cgraph* graph_;
  ggml_gallocr_ptr allocator_;
  std::vector<ggml_tensor*> tensors_;  // by value
  std::vector<Node> nodes_;
  size_t activation_bytes_ = 0, scratch_bytes_, thread_bytes_;
};

}  // namespace edge0::cpu
