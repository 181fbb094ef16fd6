#pragma once

#include <vector>

#include "backends/model_options.h"
#include "graph/graph.h"

namespace edge0::cpu {

// Which of a graph's dense weights are kept in memory, and which stay in their files.
struct Placement {
  // One is computed with while the other fills.
  static constexpr size_t kStreamBuffers = 2;

  // An operation whose matrices are read in each step.
  struct Streamed {
    int operation;
    std::vector<TensorRef> matrices;

    size_t bytes() const;
  };

  Placement(const Graph& graph, const ModelOptions& options);

  size_t streamed_bytes() const;

  std::vector<TensorRef> resident;
  TensorRef table_in_file;         // read by the row; may be null
  std::vector<Streamed> streamed;  // in the graph's order
};

}  // namespace edge0::cpu
