#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/ledger.h"
#include "experts/read_policy.h"
#include "graph/graph.h"

namespace edge0 {

// An expert's gate, up and down matrices.
using ExpertMatrices = std::array<const std::byte*, 3>;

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

// Reads experts from their files on threads of its own, in the order asked for.
class ExpertReader {
 public:
  // Room for one expert.
  class Buffer {
   public:
    std::byte* memory = nullptr;  // buffer_bytes of it, aligned to File::kBlock

    bool is_filling() const { return pending_ > 0; }
    // These two hold once it has stopped filling.
    const ExpertMatrices& matrices() const { return matrices_; }
    const std::exception_ptr& error() const { return error_; }

   private:
    friend ExpertReader;
    ExpertMatrices matrices_{};
    std::atomic<int> pending_{0};
    std::exception_ptr error_;
  };

  // Enough reads in flight to keep a solid-state drive busy.
  static constexpr int kThreads = 6;

  static size_t buffer_bytes(const MlpWeights& stacks);

  explicit ExpertReader(ExpertRead mode, ExpertRelay* relay = nullptr);
  ~ExpertReader();

  void fill(Buffer& buffer, const MlpWeights& stacks, int expert);
  // Takes back a fill that no thread has begun, and returns whether it could.
  bool withdraw(Buffer& buffer);
  int64_t finished_fills() const { return finished_fills_; }
  // Sleeps until there are more finished fills than `seen`, or for a few milliseconds.
  void await_fill(int64_t seen);

 private:
  struct Read {
    Buffer* buffer;
    const File* file;
    size_t offset, size;
    std::byte* to;
  };

  void serve(int thread);
  void carry_out(const Read& read, int thread);
  void stop();

  ReadPolicy policy_;
  ExpertRelay* const relay_;
  std::mutex mutex_;
  std::condition_variable queued_, finished_;
  std::deque<Read> queue_;
  std::atomic<int64_t> finished_fills_{0};
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace edge0
