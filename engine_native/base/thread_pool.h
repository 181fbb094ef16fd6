#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace edge0 {

// Runs numbered tasks on the calling thread and some helpers.
//
// There is no barrier: a run ends when its tasks are done, whoever did them. So a helper that the
// system has descheduled delays a run only if it is inside one. Idle helpers spin briefly, then
// sleep.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // Calls task(index, thread) for each index below `count`, on at most `threads` threads. Each
  // thread begins with a stretch of consecutive indexes. A task must not throw.
  template <class Task>
  void run(int count, int threads, const Task& task) {
    run(count, threads, &task, [](const void* erased, int index, int thread) {
      (*static_cast<const Task*>(erased))(index, thread);
    });
  }

 private:
  using Call = void (*)(const void* task, int index, int thread);

  struct alignas(64) Stretch {
    std::atomic<int> next{0};
    int end = 0;
  };

  struct alignas(64) Sleep {
    std::atomic<bool> begun{false};
    std::condition_variable wake;
  };

  // The gate's bits: the number of the run, whether helpers may still enter it, how many are in.
  static constexpr uint64_t kOpen = 1 << 16, kInside = kOpen - 1, kRunUnit = kOpen << 1;

  void run(int count, int threads, const void* task, Call call);
  void work(int thread);
  void help(int thread);
  uint64_t await_run(uint64_t last_run, int thread);
  void stop();

  alignas(64) std::atomic<uint64_t> gate_{0};
  const void* task_ = nullptr;
  Call call_ = nullptr;
  std::atomic<int> threads_{0};
  std::vector<Stretch> stretches_;

  alignas(64) std::vector<Sleep> sleeps_;  // by thread
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::vector<std::thread> helpers_;
};

}  // namespace edge0
