#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>

namespace edge0 {
namespace {

using Clock = std::chrono::steady_clock;

// A thread spins through the gaps inside a step. Through those between steps it stays awake, but
// gives way to any other thread that wants its core.
constexpr auto kSpinTime = std::chrono::microseconds(20);
constexpr auto kAwakeTime = std::chrono::microseconds(600);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns whether `done` came true within kAwakeTime.
template <class Done>
bool spin_until(Done done) {
  if (done()) return true;
  const auto start = Clock::now();
  for (Clock::duration waited{}; waited < kAwakeTime; waited = Clock::now() - start) {
    if (waited > kSpinTime) std::this_thread::yield();
    for (int i = 0; i < 16; ++i) {
      relax();
      if (done()) return true;
    }
  }
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : stretches_(threads), sleeps_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      helpers_.emplace_back([this, thread] { help(thread); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  for (Sleep& sleep : sleeps_) sleep.wake.notify_one();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int count, int threads, const void* task, Call call) {
  if (count <= 1 || threads == 1) {
    for (int index = 0; index < count; ++index) call(task, index, 0);
    return;
  }
  task_ = task;
  call_ = call;
  threads_.store(threads, std::memory_order_relaxed);
  for (int thread = 0; thread < threads; ++thread) {
    stretches_[thread].next.store(int64_t{count} * thread / threads, std::memory_order_relaxed);
    stretches_[thread].end = int64_t{count} * (thread + 1) / threads;
  }
  gate_ += kRunUnit + kOpen;
  for (int thread = 1; thread < threads; ++thread) {
    Sleep& sleep = sleeps_[thread];
    if (!sleep.begun) continue;
    const std::lock_guard lock(mutex_);
    sleep.begun = false;
    sleep.wake.notify_one();
  }
  work(0);
  gate_ -= kOpen;
  while (!spin_until([this] { return (gate_ & kInside) == 0; })) continue;
}

void ThreadPool::work(int thread) {
  const int threads = threads_.load(std::memory_order_relaxed);
  for (int i = 0; thread < threads && i < threads; ++i) {
    Stretch& stretch = stretches_[(thread + i) % threads];
    // A mere look leaves the cache line shared, where taking a number would pull it over.
    if (stretch.next.load(std::memory_order_relaxed) >= stretch.end) continue;
    for (int index; (index = stretch.next.fetch_add(1, std::memory_order_relaxed)) < stretch.end;) {
      call_(task_, index, thread);
    }
  }
}

void ThreadPool::help(int thread) {
  for (uint64_t last_run = 0; !stopping_;) {
    uint64_t gate = await_run(last_run, thread);
    if (!(gate & kOpen) || !gate_.compare_exchange_strong(gate, gate + 1)) continue;
    last_run = gate / kRunUnit;
    work(thread);
    --gate_;
  }
}

// Returns the gate once it is open for a later run that wants this thread, or the pool stops.
uint64_t ThreadPool::await_run(uint64_t last_run, int thread) {
  uint64_t gate = 0;
  const auto called = [&] {
    gate = gate_;
    return (gate & kOpen) && gate / kRunUnit != last_run && thread < threads_;
  };
  if (spin_until(called)) return gate;
  std::unique_lock lock(mutex_);
  Sleep& sleep = sleeps_[thread];
  sleep.begun = true;
  if (!called() && !stopping_) sleep.wake.wait(lock);
  sleep.begun = false;
  return gate;
}

}  // namespace edge0
