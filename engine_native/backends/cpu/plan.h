#pragma once

#include <vector>

#include "backends/cpu/node.h"
#include "backends/cpu/placement.h"

namespace edge0::cpu {

// A graph lowered to our own kernels, once for steps of every shape: row counts and positions are
// data. Each node shares out its own work, so no barrier lies between them.
class Plan {
 public:
  Plan(const Graph& graph, const ModelOptions& options, const Placement& placement);

  int most_rows() const { return most_rows_; }
  // Activations, then scratch, then each thread's scratch.
  size_t bytes() const { return activation_bytes_ + scratch_bytes_ + threads_ * thread_bytes_; }
  size_t activation_bytes() const { return activation_bytes_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  size_t thread_bytes() const { return thread_bytes_; }

  // Each value's rows, in memory of activation_bytes.
  std::vector<Rows<float>> values_in(std::byte* memory) const;
  // By operation.
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  int most_rows_, threads_;
  std::vector<Place<float>> places_;  // by value
  std::vector<Node> nodes_;
  size_t activation_bytes_, scratch_bytes_, thread_bytes_;
};

}  // namespace edge0::cpu
