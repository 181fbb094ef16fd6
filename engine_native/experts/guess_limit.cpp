#include "experts/guess_limit.h"

#include <cmath>

namespace edge0 {
namespace {

constexpr double kFading = 0.98;
constexpr double kGuessesPerWrongOne = 4;

}  // namespace

double GuessLimit::at_layer(int layer, int tokens, const StorageUse& use) {
  const Clock::time_point now = Clock::now();
  if (layer > 0) {
    const std::chrono::duration<double> taken = now - last_time_;
    token_seconds_ = (taken.count() - (use.wait_seconds - last_use_.wait_seconds)) / tokens;
  }
  if (use.bytes > last_use_.bytes) {
    bytes_ = bytes_ * kFading + (use.bytes - last_use_.bytes);
    busy_seconds_ = busy_seconds_ * kFading + (use.busy_seconds - last_use_.busy_seconds);
  }
  last_time_ = now;
  last_use_ = use;
  if (busy_seconds_ <= 0 || token_seconds_ <= 0) return INFINITY;
  return kGuessesPerWrongOne * tokens * token_seconds_ * bytes_ / busy_seconds_;
}

}  // namespace edge0
