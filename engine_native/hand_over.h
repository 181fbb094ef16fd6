// Prefills on one executor and decodes on another. Each holds a replica of a sequence's state, and
// fetches what it lacks from the other just before a step.
#pragma once

#include <memory>

#include "executor.h"
#include "graph.h"
#include "ledger.h"

namespace edge0 {

// What `hand_over` reserves itself, for transfer.
size_t hand_over_bytes(const Graph& graph);

std::unique_ptr<Executor> hand_over(std::shared_ptr<Ledger> ledger, const Graph& graph,
                                    std::unique_ptr<DeviceExecutor> decoder,
                                    std::unique_ptr<DeviceExecutor> prefiller);

}  // namespace edge0
