#pragma once

#include <chrono>
#include <cstddef>

#include "experts/activity.h"

namespace edge0 {

// How much is worth reading on a guess. A right guess saves at most the time in which storage would
// have stood still, which is a layer's computing. A wrong one costs a whole read, so slow storage
// gets few guesses in decode, or none.
class GuessLimit {
 public:
  // Call as each layer of experts begins, with the reader's totals. Returns bytes.
  double at_layer(int layer, int tokens, const StorageUse& use);

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point last_time_;
  StorageUse last_use_;
  // Recent sums, which fade with each layer that reads.
  double bytes_ = 0, busy_seconds_ = 0;
  double token_seconds_ = 0;  // of computing, in the last layer
};

}  // namespace edge0
