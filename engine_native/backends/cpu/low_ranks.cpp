#include "backends/cpu/low_ranks.h"

namespace edge0::cpu {
namespace {

constexpr int kInputs = 12;  // the most in an update

// Some outputs of an update, for all its inputs.
struct Task {
  const Update* update;
  int first_row, rows;
};

// A thread's memory for the product with one factor. It begins with the results of `a`.
struct Scratch {
  Scratch(const kernels::ProductKernel& kernel, int columns, int rank) {
    arena.take<float>(kInputs, rank);
    encoded = arena.take<std::byte>(kInputs, round_up(kernel.encoded_bytes(columns), 64));
    for_kernel = arena.take<std::byte>(1, kernel.scratch_bytes(columns));
  }

  Arena arena;

  Place<std::byte> encoded, for_kernel;
};

void compute(const Frame& frame, const Task& task, std::byte* memory) {
  const Update& update = *task.update;
  const int rank = update.factors->rank();
  const auto multiply = [&](const TensorRef& factor, int first_row, int rows, Rows<float> x,
                            Rows<float> y) {
    const kernels::ProductKernel& kernel = *frame.kernels.product(factor->type);
    const int columns = factor->extent(0);
    const Scratch scratch(kernel, columns, rank);
    std::byte* encoded[kInputs];
    float* outputs[kInputs];
    for (int i = 0; i < update.count; ++i) {
      encoded[i] = scratch.encoded.in(memory)[i];
      outputs[i] = y[i];
      kernel.encode(x[i], encoded[i], columns);
    }
    kernel.multiply({frame.weights.data(factor) + update.expert * factor->matrix_bytes(),
                     frame.weights.is_interleaved(*factor), factor->row_bytes(),
                     static_cast<int>(factor->extent(1)), columns, encoded, outputs, update.count,
                     first_row / kernels::kPartRows,
                     divide_up(first_row + rows, kernels::kPartRows),
                     scratch.for_kernel.in(memory)[0]});
  };
  const Rows<float> narrow{reinterpret_cast<float*>(memory), size_t(rank)};
  multiply(update.factors->a, 0, rank, update.inputs, narrow);
  multiply(update.factors->b, task.first_row, task.rows, narrow, update.changes);
}

// Each task of an update multiplies with all of `a`, so only one with a far larger `b` has several.
std::vector<Task> cut(const std::vector<Update>& updates, int threads) {
  std::vector<Task> tasks;
  for (const Update& update : updates) {
    const int rows = update.factors->b->extent(1), columns = update.factors->a->extent(0);
    const int parts = std::clamp(rows / (4 * columns), 1, threads);
    const int each = round_up(divide_up(rows, parts), kernels::kPartRows);
    for (int first = 0; first < rows; first += each) {
      tasks.push_back({&update, first, std::min(each, rows - first)});
    }
  }
  return tasks;
}

}  // namespace

LowRanks::LowRanks(Planner& planner, const TensorRef& weight, Value tokens, int most_rows)
    : all_(planner.graph.low_ranks(weight)), outputs_only_(tokens.outputs_only) {
  if (all_.empty()) return;
  changes_ = planner.scratch.take<float>(most_rows, padded_width(weight->extent(1)));
  for (const LowRank& factors : all_) {
    for (const TensorRef& factor : {factors.a, factors.b}) {
      const kernels::ProductKernel& kernel = *planner.options.cpu_kernels->product(factor->type);
      planner.need_per_thread(Scratch(kernel, factor->extent(0), factors.rank()).arena.size());
    }
  }
}

const LowRank* LowRanks::factors_for(const Step& step, int row) const {
  const Segment* segment = step.segments.data();
  while ((row -= outputs_only_ ? segment->outputs : segment->rows) >= 0) ++segment;
  for (const LowRank& factors : all_) {
    if (factors.adapter == segment->adapter) return &factors;
  }
  return nullptr;
}

void LowRanks::list(const Frame& frame, const Use& use, std::vector<Update>& updates) const {
  if (all_.empty()) return;
  const Rows<float> changes = changes_.in(frame.scratch).from(use.rows_before);
  const LowRank* previous = nullptr;
  for (int i = 0; i < use.count; ++i) {
    const int place = use.first + i;
    const LowRank* factors = factors_for(frame.step, use.picks ? use.picks[place] : place);
    if (factors && factors == previous && updates.back().count < kInputs) {
      ++updates.back().count;
    } else if (factors) {
      updates.push_back(
          {factors, use.expert, use.inputs.from(i), use.outputs.from(i), changes.from(i), 1});
    }
    previous = factors;
  }
}

void multiply(const Frame& frame, const std::vector<Product>& products,
              const std::vector<Update>& updates) {
  if (updates.empty()) return multiply(frame, products);
  const std::vector<Task> tasks = cut(updates, frame.threads);
  const auto run = [&](int task, std::byte* scratch) { compute(frame, tasks[task], scratch); };
  multiply(frame, products, SideTasks{static_cast<int>(tasks.size()), run});
  frame.for_rows(updates.size(), [&](int index) {
    const Update& update = updates[index];
    for (int i = 0; i < update.count; ++i) {
      frame.kernels.add_scaled(update.outputs[i], update.changes[i], update.factors->scale,
                               update.outputs[i], update.factors->b->extent(1));
    }
  });
}

}  // namespace edge0::cpu
