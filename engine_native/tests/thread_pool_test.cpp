#include "base/thread_pool.h"

#include <algorithm>

#include "check.h"

namespace edge0::test {
namespace {

TEST(every_task_runs_once_on_an_allowed_thread) {
  ThreadPool pool(5);
  for (int round = 0; round < 4000; ++round) {
    const int threads = 1 + seeded() % 5;
    std::vector<int> runs(seeded() % 40), by_thread(5);
    pool.run(runs.size(), threads, [&](int index, int thread) {
      ++runs[index];
      ++by_thread[thread];
      if (index == round % 64) std::this_thread::yield();
    });
    CHECK(std::all_of(runs.begin(), runs.end(), [](int count) { return count == 1; }), round);
    CHECK(std::count(by_thread.begin() + threads, by_thread.end(), 0) == 5 - threads, round);
    // Long enough for the helpers to fall asleep.
    if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace
}  // namespace edge0::test
