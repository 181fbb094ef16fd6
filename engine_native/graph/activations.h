// Places activations in a workspace, so that those which are needed together never overlap.
#pragma once

#include <cstddef>
#include <vector>

namespace edge0 {

// Memory that is in use from one operation to another, both included.
struct Activation {
  size_t size;
  int first_use, last_use;
};

struct ActivationPlan {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

// The activations are in the order of their first use. Each takes the first gap that fits.
ActivationPlan plan_activations(const std::vector<Activation>& activations);

}  // namespace edge0
