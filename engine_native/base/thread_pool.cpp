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

ThreadPool::ThreadPool(int threads) : stretches_(threads), tallies_(threads), sleeps_(threads) {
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
  for (int64_t first = 0; first < count; first += kLongestStretch) {
    const int part = std::min<int64_t>(kLongestStretch, count - first);
    run_range(first, part, std::min({threads, part, kMostThreads}), task, call);
  }
}

void ThreadPool::run_range(int first, int count, int threads, const void* task, Call call) {
  for (int thread = 0; thread < threads; ++thread) __builtin_prefetch(&stretches_[thread], 1);
  for (int thread = 0; thread < threads; ++thread) {
    const uint32_t begin = first + int64_t{count} * thread / threads;
    const uint32_t end = first + int64_t{count} * (thread + 1) / threads;
    Stretch& stretch = stretches_[thread];
    stretch.task = task;
    stretch.call = call;
    stretch.unclaimed.store({end - begin, static_cast<uint32_t>(threads), end},
                            std::memory_order_release);
  }
  // A helper that is just falling asleep is missed. Others do its tasks, and the next run wakes it.
  for (int thread = 1; thread < threads; ++thread) {
    if (sleeps_[thread].begun.load(std::memory_order_relaxed)) wake(thread);
  }
  given_tasks_ += count;
  work(0, threads);
  while (!spin_until([this] { return finished_tasks() == given_tasks_; })) continue;
}

void ThreadPool::wake(int thread) {
  const std::lock_guard lock(mutex_);
  sleeps_[thread].begun = false;
  sleeps_[thread].wake.notify_one();
}

void ThreadPool::work(int thread, int threads) {
  for (int owner = thread; owner < threads; ++owner) drain(stretches_[owner], thread);
  for (int owner = 0; owner < thread; ++owner) drain(stretches_[owner], thread);
}

void ThreadPool::drain(Stretch& stretch, int thread) {
  uint64_t finished = 0;
  Unclaimed seen = stretch.unclaimed.load(std::memory_order_relaxed);
  while (seen.open_to(thread)) {
    Unclaimed rest = seen;
    --rest.count;
    if (!stretch.unclaimed.compare_exchange_weak(seen, rest, std::memory_order_acquire)) continue;
    stretch.call(stretch.task, seen.end - seen.count, thread);
    ++finished;
    seen = stretch.unclaimed.load(std::memory_order_relaxed);
  }
  if (finished == 0) return;
  std::atomic<uint64_t>& tally = tallies_[thread].tasks;
  tally.store(tally.load(std::memory_order_relaxed) + finished, std::memory_order_release);
}

uint64_t ThreadPool::finished_tasks() const {
  uint64_t tasks = 0;
  for (const Tally& tally : tallies_) tasks += tally.tasks.load(std::memory_order_acquire);
  return tasks;
}

void ThreadPool::help(int thread) {
  Unclaimed own{};
  const auto called = [&] {
    own = stretches_[thread].unclaimed.load(std::memory_order_relaxed);
    return own.open_to(thread);
  };
  while (!stopping_) {
    if (spin_until(called)) {
      work(thread, own.threads);
      continue;
    }
    std::unique_lock lock(mutex_);
    Sleep& sleep = sleeps_[thread];
    sleep.begun = true;
    if (!called() && !stopping_) sleep.wake.wait(lock);
    sleep.begun = false;
  }
}

}  // namespace edge0
