#include "backends/cpu/low_ranks.h"

namespace edge0::cpu {
namespace {

// The most in a task.
constexpr int kInputs = 12, kOutputs = 1024;

// Some rows of a factor, for all inputs of an update.
struct Task {
  int update;
  int first_row, rows;
};

// A thread's memory for the products of one factor.
struct Scratch {
  Scratch(const kernels::ProductKernel& kernel, int columns) {
    encoded = arena.take<std::byte>(kInputs, round_up(kernel.encoded_bytes(columns), 64));
    kernels = arena.take<std::byte>(1, kernel.scratch_bytes(columns));
    outputs = arena.take<float>(kInputs, padded_width(kOutputs));
  }

  Arena arena;
  Place<std::byte> encoded, kernels;
  Place<float> outputs;
};

// Returns the outputs, which lie in the thread's memory.
Rows<float> multiply(const Frame& frame, const TensorRef& factor, const Update& update,
                     const Task& task, Rows<float> inputs, int thread) {
  const kernels::ProductKernel& kernel = *frame.kernels.product(factor->type);
  const int columns = factor->extent(0);
  const Scratch scratch(kernel, columns);
  std::byte* memory = frame.thread_scratch[thread];
  std::byte* encoded[kInputs];
  float* outputs[kInputs];
  for (int i = 0; i < update.count; ++i) {
    encoded[i] = scratch.encoded.in(memory)[i];
    outputs[i] = scratch.outputs.in(memory)[i];
    kernel.encode(inputs[i], encoded[i], columns);
  }
  const size_t row_bytes = factor->row_bytes();
  const size_t first_row = update.expert * factor->extent(1) + task.first_row;
  kernel.multiply({frame.weights.data(factor) + first_row * row_bytes, row_bytes, task.rows,
                   columns, encoded, outputs, update.count, 0,
                   divide_up(task.rows, kernels::kPartRows), scratch.kernels.in(memory)[0]});
  return scratch.outputs.in(memory);
}

// Into tasks of about even size, enough for all threads.
std::vector<Task> cut(const Frame& frame, const std::vector<Update>& updates,
                      TensorRef LowRank::* factor) {
  constexpr int kLeastRows = 4;
  const int count = updates.size();
  int64_t all_rows = 0;
  for (const Update& update : updates) all_rows += (update.factors->*factor)->extent(1);
  const int most = std::min<int64_t>(kOutputs, divide_up(all_rows, frame.threads));
  std::vector<Task> tasks;
  for (int index = 0; index < count; ++index) {
    const int rows = (updates[index].factors->*factor)->extent(1);
    const int each = round_up(divide_up(rows, divide_up(rows, most)), kLeastRows);
    for (int first = 0; first < rows; first += each) {
      tasks.push_back({index, first, std::min(each, rows - first)});
    }
  }
  return tasks;
}

}  // namespace

LowRanks::LowRanks(Planner& planner, const TensorRef& weight, Value tokens)
    : all_(planner.graph.low_ranks(weight)), outputs_only_(tokens.outputs_only) {
  for (const LowRank& factors : all_) {
    for (const TensorRef& factor : {factors.a, factors.b}) {
      const Scratch scratch(*planner.options.cpu_kernels->product(factor->type), factor->extent(0));
      planner.need_per_thread(scratch.arena.size());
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

void LowRanks::list(const Step& step, Tokens tokens, int expert, Rows<float> inputs,
                    Rows<float> outputs, std::vector<Update>& updates) const {
  if (all_.empty()) return;
  const LowRank* previous = nullptr;
  for (int i = 0; i < tokens.count; ++i) {
    const int place = tokens.first + i;
    const LowRank* factors = factors_for(step, tokens.picks ? tokens.picks[place] : place);
    if (factors && factors == previous && updates.back().count < kInputs) {
      ++updates.back().count;
    } else if (factors) {
      updates.push_back({factors, expert, inputs.from(i), outputs.from(i), 1});
    }
    previous = factors;
  }
}

void add_updates(const Frame& frame, const std::vector<Update>& updates) {
  if (updates.empty()) return;
  std::vector<size_t> starts{0};
  for (const Update& update : updates) {
    starts.push_back(starts.back() + update.count * update.factors->rank());
  }
  std::vector<float> narrow(starts.back());
  const auto narrow_of = [&](int update) {
    return Rows<float>{&narrow[starts[update]], size_t(updates[update].factors->rank())};
  };

  std::vector<Task> tasks = cut(frame, updates, &LowRank::a);
  frame.parallel(tasks.size(), [&](int index, int thread) {
    const Task& task = tasks[index];
    const Update& update = updates[task.update];
    const Rows<float> part =
        multiply(frame, update.factors->a, update, task, update.inputs, thread);
    for (int i = 0; i < update.count; ++i) {
      std::copy_n(part[i], task.rows, narrow_of(task.update)[i] + task.first_row);
    }
  });

  tasks = cut(frame, updates, &LowRank::b);
  frame.parallel(tasks.size(), [&](int index, int thread) {
    const Task& task = tasks[index];
    const Update& update = updates[task.update];
    const Rows<float> part =
        multiply(frame, update.factors->b, update, task, narrow_of(task.update), thread);
    for (int i = 0; i < update.count; ++i) {
      float* out = update.outputs[i] + task.first_row;
      frame.kernels.add_scaled(out, part[i], update.factors->scale, out, task.rows);
    }
  });
}

}  // namespace edge0::cpu
