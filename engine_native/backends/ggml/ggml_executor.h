// Runs a graph with GGML's own operations, on any of its devices.
#pragma once

#include <memory>

#include "backends/executor.h"
#include "backends/model_options.h"
#include "base/ledger.h"
#include "graph/graph.h"

namespace edge0::ggml {

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options);

std::unique_ptr<Executor> load(std::shared_ptr<Ledger> ledger, const Graph& graph,
                               const ModelOptions& options, const CancelFlag* cancel);

}  // namespace edge0::ggml
