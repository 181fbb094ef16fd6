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

// Totals since loading, of experts and dense weights alike.
struct StorageUse {
  int64_t bytes = 0;
  double busy_seconds = 0;  // with a read under way
  double wait_seconds = 0;  // of steps, with nothing to compute

  void operator+=(const StorageUse& other) {
    bytes += other.bytes;
    busy_seconds += other.busy_seconds;
    wait_seconds += other.wait_seconds;
  }
};

}  // namespace edge0
