#pragma once

#include <cstdint>

namespace edge0 {

// Totals since loading. A demand is one expert that one layer needs in one step.
struct ExpertActivity {
  int64_t demands = 0;
  int64_t hits = 0;   // demands that needed no read, not even a prefetch
  int64_t loads = 0;  // experts read, prefetches included
  int64_t bytes = 0;
  int64_t prefetches_used = 0;
  int64_t prefetches_wasted = 0;
  double wait_seconds = 0;

  void operator+=(const ExpertActivity& other) {
    demands += other.demands;
    hits += other.hits;
    loads += other.loads;
    bytes += other.bytes;
    prefetches_used += other.prefetches_used;
    prefetches_wasted += other.prefetches_wasted;
    wait_seconds += other.wait_seconds;
  }
};

}  // namespace edge0
