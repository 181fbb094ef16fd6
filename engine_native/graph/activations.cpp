#include "graph/activations.h"

#include <algorithm>
#include <map>

namespace edge0 {

ActivationPlan plan_activations(const std::vector<Activation>& activations) {
  ActivationPlan plan;
  std::map<size_t, Activation> in_use;  // by offset
  for (const Activation& next : activations) {
    for (auto it = in_use.begin(); it != in_use.end();) {
      it = it->second.last_use < next.first_use ? in_use.erase(it) : std::next(it);
    }
    size_t offset = 0;
    for (const auto& [taken, other] : in_use) {
      if (offset + next.size <= taken) break;
      offset = taken + other.size;
    }
    in_use.emplace(offset, next);
    plan.offsets.push_back(offset);
    plan.bytes = std::max(plan.bytes, offset + next.size);
  }
  return plan;
}

}  // namespace edge0
