#include "base/machine_limits.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/error.h"
#include "base/host_memory.h"
#include "base/thread_pool.h"
#include "kernels/limit_loops.h"

namespace edge0 {
namespace {

template <class Task>
double best_seconds(ThreadPool& pool, int threads, Task task) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int round = 0; round < 10; ++round) {
    const auto start = Clock::now();
    pool.run(threads, threads, task);
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count();
}

}  // namespace

MachineLimits measure_limits(int threads) {
  require(threads > 0 && threads <= 1024, Category::kInvalidArgument, "threads must be 1 to 1024");
  constexpr size_t kBytes = 512 << 20;
  constexpr int64_t kProducts = 3'000'000'000;
  const HostMemory memory(std::make_shared<Ledger>(kBytes), Purpose::kWorkspace, kBytes);
  std::memset(memory.data(), 1, kBytes);
  ThreadPool pool(threads);
  const size_t share = kBytes / threads;
  const auto read = [&](int i, int) {
    kernels::limit_loops().read_memory(memory.data() + i * share, share);
  };
  const auto multiply = [&](int, int) { kernels::limit_loops().multiply_bytes(kProducts); };
  return {kBytes / best_seconds(pool, threads, read),
          kProducts * threads / best_seconds(pool, threads, multiply)};
}

}  // namespace edge0
