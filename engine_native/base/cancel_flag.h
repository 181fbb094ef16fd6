#pragma once

#include <atomic>

namespace edge0 {

class CancelFlag {
 public:
  // One lock-free store, so a signal handler may call it.
  void set() { set_.store(true, std::memory_order_relaxed); }
  bool is_set() const { return set_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> set_{false};
};

}  // namespace edge0
