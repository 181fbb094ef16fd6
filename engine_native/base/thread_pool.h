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
// system has descheduled delays a run only if it is inside a task. No cache line is written by all
// threads, so a run costs many threads about what it costs two. Idle helpers spin briefly, then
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

  // Processors fetch cache lines in pairs.
  static constexpr size_t kApart = 128;

  // One word, so that a claim is valid for whichever run is under way, however late it comes.
  struct alignas(8) Unclaimed {
    uint32_t count : 21;
    uint32_t threads : 11;  // only those below this may claim
    uint32_t end;           // the tasks are the `count` before this one

    bool open_to(int thread) const { return count > 0 && thread < static_cast<int>(threads); }
  };
  static constexpr int kLongestStretch = (1 << 21) - 1, kMostThreads = (1 << 11) - 1;

  struct alignas(kApart) Stretch {
    std::atomic<Unclaimed> unclaimed{};
    // These may be read only with a claim in hand, which keeps the run from ending.
    const void* task = nullptr;
    Call call = nullptr;
  };

  struct alignas(kApart) Tally {
    std::atomic<uint64_t> tasks{0};  // that one thread has finished, in all runs
  };

  struct alignas(kApart) Sleep {
    std::atomic<bool> begun{false};
    std::condition_variable wake;
  };

  void run(int count, int threads, const void* task, Call call);
  void run_range(int first, int count, int threads, const void* task, Call call);
  void wake(int thread);
  void work(int thread, int threads);
  void drain(Stretch& stretch, int thread);
  uint64_t finished_tasks() const;
  void help(int thread);
  void stop();

  // By thread.
  std::vector<Stretch> stretches_;
  std::vector<Tally> tallies_;
  std::vector<Sleep> sleeps_;
  std::atomic<bool> stopping_{false};

  alignas(kApart) uint64_t given_tasks_ = 0;  // in all runs
  std::mutex mutex_;
  std::vector<std::thread> helpers_;
};

}  // namespace edge0
