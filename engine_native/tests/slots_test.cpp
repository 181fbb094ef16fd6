// Drives the slots with random demands, wrong guesses, abandoned layers and a file that is cut.
#include "experts/slots.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <set>

#include "check.h"
#include "experts/allowance.h"

namespace edge0::test {
namespace {

constexpr int kLayers = 3, kExperts = 12, kUsed = 3, kWidth = 24, kCells = kWidth * kWidth;
constexpr int kSweepTokens = 64;

// A file in which every float is its own index, so that any misplaced byte shows.
struct CountingModel {
  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("edge0-slots-" + std::to_string(getpid()));
  Graph graph;

  CountingModel() {
    std::vector<float> floats((kLayers * 3 * kExperts + 1) * kCells);
    std::iota(floats.begin(), floats.end(), 0.0f);
    std::ofstream(path).write(reinterpret_cast<char*>(floats.data()),
                              floats.size() * sizeof(float));
    const auto file = std::make_shared<const File>(path);
    const auto tensor = [&](std::vector<int64_t> shape, size_t first) {
      return std::make_shared<Tensor>(
          Tensor{"", GGML_TYPE_F32, shape, file, first * sizeof(float), 0});
    };
    Value x = graph.embed({tensor({kWidth, 2}, 0), 1});
    for (int layer = 0; layer < kLayers; ++layer) {
      const auto stack = [&](int part) {
        return tensor({kWidth, kWidth, kExperts}, first_float(layer, part, 0));
      };
      Router router{};
      router.weight = tensor({kWidth, kExperts}, 0);
      router.used = kUsed;
      x = graph.experts(x, {router, {stack(0), stack(1), stack(2)}, {}});
    }
  }
  ~CountingModel() { std::filesystem::remove(path); }

  static size_t first_float(int layer, int part, int expert) {
    return 8 + ((layer * 3 + part) * kExperts + expert) * kCells;
  }
};

std::vector<int> random_choices(int tokens) {
  std::vector<int> all(kExperts), choices;
  std::iota(all.begin(), all.end(), 0);
  for (int token = 0; token < tokens; ++token) {
    std::shuffle(all.begin(), all.end(), seeded);
    std::copy_n(all.begin(), kUsed, std::back_inserter(choices));
  }
  return choices;
}

void check_contents(int layer, const ExpertSlots::Ready& ready) {
  for (int part = 0; part < 3; ++part) {
    const auto* floats = reinterpret_cast<const float*>(ready.matrices[part]);
    const size_t first = CountingModel::first_float(layer, part, ready.expert);
    size_t right = 0;
    while (right < kCells && floats[right] == first + right) ++right;
    CHECK(right == kCells, "layer ", layer, " expert ", ready.expert);
  }
}

// Now and then the step is abandoned with reads in flight.
void run_step(ExpertSlots& slots) {
  const Step step{{Segment{}}, {}, 0};
  const int tokens = seeded() % 4 ? 1 : (seeded() % 2 ? 6 : kSweepTokens);
  for (int layer = 0; layer < kLayers; ++layer) {
    const std::vector<int> choices = random_choices(tokens);
    slots.begin(layer, choices, layer + 1 < kLayers ? random_choices(1) : std::vector<int>{});
    std::set<int> missing(choices.begin(), choices.end());
    while (!missing.empty()) {
      if (seeded() % 40 == 0) return;
      const auto& some = slots.next(step);
      CHECK(!some.empty(), missing.size(), " experts never came");
      for (const ExpertSlots::Ready& ready : some) {
        CHECK(missing.erase(ready.expert) == 1, ready.expert);
        check_contents(layer, ready);
      }
    }
    CHECK(slots.next(step).empty(), layer);
  }
}

ModelOptions with_slots(int count, ExpertRead mode) {
  ModelOptions options;
  options.expert_slots = count;
  options.expert_read = mode;
  return options;
}

TEST(slots_always_hold_the_expert_asked_for) {
  const CountingModel model;
  const auto ledger = std::make_shared<Ledger>(1 << 30);
  for (ExpertRead mode : {ExpertRead::kAuto, ExpertRead::kCached, ExpertRead::kDirect}) {
    for (int count : {1, 5, kExperts}) {
      ExpertSlots slots(ledger, model.graph, with_slots(count, mode));
      std::atomic<bool> done{false};
      std::thread observer([&] {
        while (!done && slots.activity().loads >= 0)
          std::this_thread::sleep_for(std::chrono::microseconds(200));
      });
      for (int round = 0; round < 300; ++round) run_step(slots);
      done = true;
      observer.join();
      const ExpertActivity activity = slots.activity();
      CHECK(activity.bytes == activity.loads * 3 * kCells * 4, activity.loads);
      CHECK(count < kExperts || activity.hits > activity.demands * 0.95, activity.hits);
      slots.begin(0, random_choices(6), random_choices(1));
    }
  }
  CHECK(ledger->current_bytes() == 0, ledger->current_bytes());
}

TEST(a_loan_is_recalled_beside_steps) {
  const CountingModel model;
  ModelOptions options = with_slots(1, ExpertRead::kAuto);
  options.slots_grow = true;
  const ExpertSlots::Sizes sizes = ExpertSlots::sizes(model.graph, 1);
  const size_t spare = 8 * sizes.slot_bytes();
  const auto ledger = std::make_shared<Ledger>(sizes.staging_bytes() + sizes.slot_bytes() + spare);
  {
    ExpertSlots slots(ledger, model.graph, options);
    Allowance allowance(ledger, sizes.slot_bytes(), slots.most_bytes(),
                        [&](size_t bytes) { slots.resize(bytes); });
    std::atomic<bool> done{false};
    std::thread rival([&] {
      for (size_t round = 0; !done; ++round) {
        Reservation(ledger, Purpose::kSessionState, spare / (round % 5 + 1)).release();
        std::this_thread::sleep_for(std::chrono::microseconds(300));
      }
    });
    for (int round = 0; round < 300; ++round) {
      Reservation workspace =
          allowance.set_aside(Purpose::kWorkspace, round % 3 ? 0 : sizes.slot_bytes());
      run_step(slots);
      slots.end_step();
      allowance.take_back(std::move(workspace));
      allowance.borrow_what_is_spare();
    }
    done = true;
    rival.join();
  }
  const LedgerSnapshot after = ledger->snapshot();
  CHECK(after.current_bytes == 0 && after.peak_bytes == after.limit_bytes, after.peak_bytes);
}

// Each round finds what the one before has left, though it reads ahead into the same slots.
TEST(a_sweep_reads_ahead_and_spares_the_layers_to_come) {
  const CountingModel model;
  ExpertSlots slots(std::make_shared<Ledger>(1 << 30), model.graph,
                    with_slots(kExperts / 2, ExpertRead::kCached));
  const Step step{{Segment{}}, {}, 0};
  std::vector<int> all(kExperts);
  std::iota(all.begin(), all.end(), 0);
  constexpr int kRounds = 10;
  for (int round = 0; round < kRounds; ++round) {
    for (int layer = 0; layer < kLayers; ++layer) {
      slots.begin(layer, random_choices(kSweepTokens),
                  layer + 1 < kLayers ? all : std::vector<int>{});
      while (!slots.next(step).empty()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  const ExpertActivity activity = slots.activity();
  CHECK(activity.loads == activity.demands - activity.hits, activity.loads);
  CHECK(activity.hits >= (kRounds - 1) * kExperts, activity.hits);
  CHECK(activity.prefetches_used >= kRounds * kExperts / 2, activity.prefetches_used);
}

TEST(slow_storage_gets_no_guesses_in_decode) {
  const auto limit_at = [](double bytes_a_second, int tokens) {
    GuessLimit limit;
    limit.at_layer(0, 1, {});
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const StorageUse use{static_cast<int64_t>(bytes_a_second), 1, 0};
    limit.at_layer(1, 1, use);
    return limit.at_layer(0, tokens, use);
  };
  constexpr double kExpertBytes = 1e6;
  CHECK(limit_at(1e4, 1) < kExpertBytes, "slow");
  CHECK(limit_at(1e9, 1) > kExpertBytes, "fast");
  CHECK(limit_at(1e4, 1 << 16) > kExpertBytes, "slow, with much to compute");
}

TEST(a_cut_file_gives_errors_and_never_a_half_filled_slot) {
  const CountingModel model;
  ExpertSlots slots(std::make_shared<Ledger>(1 << 30), model.graph,
                    with_slots(6, ExpertRead::kAuto));
  for (int round = 0; round < 20; ++round) run_step(slots);
  std::filesystem::resize_file(model.path, std::filesystem::file_size(model.path) / 2);
  int failures = 0;
  for (int round = 0; round < 200; ++round) {
    try {
      run_step(slots);
    } catch (const Error& error) {
      if (error.category != Category::kAssetInvalid) throw;
      ++failures;
    }
  }
  CHECK(failures > 100, failures);
}

}  // namespace
}  // namespace edge0::test
