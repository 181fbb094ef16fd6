// Runs a graph on the CPU with our own kernels.
#pragma once

#include <memory>

#include "backends/executor.h"
#include "backends/model_options.h"
#include "base/ledger.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

namespace edge0::cpu {

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options);

// `base` has the weights that the graph borrows, if it does.
std::unique_ptr<Executor> load(std::shared_ptr<Ledger> ledger, const Graph& graph,
                               const ModelOptions& options, ThreadPool& pool, const Executor* base,
                               const CancelFlag* cancel);

}  // namespace edge0::cpu
