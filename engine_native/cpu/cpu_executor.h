// Runs a graph on the CPU with our own kernels.
#pragma once

#include <memory>

#include "executor.h"
#include "graph.h"
#include "ledger.h"
#include "model_options.h"

namespace edge0::cpu {

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options);

std::unique_ptr<DeviceExecutor> load(std::shared_ptr<Ledger> ledger, const Graph& graph,
                                     const ModelOptions& options, const CancelFlag* cancel);

}  // namespace edge0::cpu
