#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/ledger.h"
#include "experts/activity.h"
#include "experts/read_policy.h"
#include "files/tensor.h"

namespace edge0 {

// Keeps experts in a device's memory, which files cannot be read into. Safe from several threads.
class ExpertRelay {
 public:
  // The device's addresses for the slots (kExperts) or the staging buffers (kStaging).
  virtual std::byte* buffers(Purpose purpose) = 0;
  // A reading thread's system memory for any one matrix, aligned to File::kBlock.
  virtual std::byte* landing(int thread) = 0;
  virtual void upload(std::byte* from, size_t size, std::byte* to) = 0;

 protected:
  ~ExpertRelay() = default;
};

// Reads matrices from their files on threads of its own, in the order asked for.
class WeightReader {
 public:
  using Matrices = std::vector<TensorRef>;  // or stacks of them

  // Room for the matrices of one expert, or of one dense operation.
  class Buffer {
   public:
    std::byte* memory = nullptr;  // buffer_bytes of it, aligned to File::kBlock

    bool is_filling() const { return pending_ > 0; }
    // This holds once it has stopped filling.
    const std::exception_ptr& error() const { return error_; }

   private:
    friend WeightReader;
    size_t reads_ = 0;
    std::atomic<int> pending_{0};
    std::exception_ptr error_;
  };

  // Enough reads in flight to keep a solid-state drive busy.
  static constexpr int kThreads = 6;

  static size_t buffer_bytes(const Matrices& matrices);

  explicit WeightReader(ExpertRead mode, ExpertRelay* relay = nullptr);
  ~WeightReader();

  // Where `fill` puts each matrix. `index` picks one from each stack.
  std::vector<std::byte*> places(const Buffer& buffer, const Matrices& matrices, int index) const;
  void fill(Buffer& buffer, const Matrices& matrices, int index);
  // Takes back a fill that no thread has begun, and returns whether it could.
  bool withdraw(Buffer& buffer);
  // Gives an idle buffer what another one holds, in system memory.
  static void copy(const Buffer& from, Buffer& to, size_t size);
  int64_t finished_fills() const { return finished_fills_; }
  // Sleeps until there are more finished fills than `seen`, or for a few milliseconds. Returns the
  // seconds that it slept, which count as a step's wait.
  double await_fill(int64_t seen);
  StorageUse use() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Read {
    Buffer* buffer;
    const File* file;
    size_t offset, size;
    std::byte* to;
  };

  void serve(int thread);
  void carry_out(const Read& read, int thread);
  void count_reading(int change);
  void stop();

  ReadPolicy policy_;
  ExpertRelay* const relay_;
  mutable std::mutex mutex_;
  std::condition_variable queued_, finished_;
  std::deque<Read> queue_;
  std::atomic<int64_t> finished_fills_{0};
  int reading_ = 0;  // threads
  Clock::time_point counted_until_;
  StorageUse use_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace edge0
