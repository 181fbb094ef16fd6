#pragma once

#include <vector>

#include "backends/cpu/plan.h"
#include "base/host_memory.h"

namespace edge0::cpu {

// A plan with the memory that it runs in. Its owner has the plan's bytes admitted by a ledger.
struct Workspace {
  explicit Workspace(Plan own)
      : plan(std::move(own)), memory(plan.bytes()), values(plan.values_in(memory.data())) {}

  std::byte* scratch() const { return memory.data() + plan.activation_bytes(); }
  Rows<std::byte> thread_scratch() const {
    return {scratch() + plan.scratch_bytes(), plan.thread_bytes()};
  }

  const Plan plan;
  const Mapping memory;
  const std::vector<Rows<float>> values;
};

}  // namespace edge0::cpu
