// What the CPU's nodes are given: a Planner when they are built, and a Frame for each step.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "arithmetic.h"
#include "cpu/weights.h"
#include "executor.h"
#include "experts/slots.h"
#include "graph.h"
#include "kernels/kernels.h"
#include "model_options.h"

namespace edge0::cpu {

template <class T>
struct Rows {
  T* base;
  size_t stride;
  const int* picks = nullptr;  // if given, row i is the one at picks[i]

  T* operator[](int i) const { return base + (picks ? picks[i] : i) * stride; }
  Rows from(int first) const {
    return picks ? Rows{base, stride, picks + first} : Rows{base + first * stride, stride};
  }
  Rows pick(const int* rows) const { return {base, stride, rows}; }
};

// Whole cache lines, plus one, so that the rows do not all fall in the same cache sets.
constexpr size_t padded_width(int width) { return round_up(width, 16) + 16; }

// A place in memory that does not exist yet when a node is built.
template <class T>
struct Place {
  size_t offset = 0;
  size_t stride = 0;
  Rows<T> in(std::byte* memory) const { return {reinterpret_cast<T*>(memory + offset), stride}; }
};

class Arena {
 public:
  template <class T>
  Place<T> take(size_t rows, size_t stride) {
    const Place<T> place{used_, stride};
    used_ += round_up(rows * stride * sizeof(T), 64);
    size_ = std::max(size_, used_);
    return place;
  }
  // Later places may overlap earlier ones.
  void reuse() { used_ = 0; }
  size_t size() const { return size_; }

 private:
  size_t used_ = 0, size_ = 0;
};

// Converts between a node's state and the common layout.
using Exchanger = std::function<void(std::byte* state, const Exchange&)>;

struct Planner {
  const Graph& graph;
  const ModelOptions& options;
  Arena scratch{};                        // a node's own while it runs
  Arena state{};                          // in each session's memory
  size_t thread_bytes = 0;                // scratch for each thread
  std::vector<Value> also_reads{};        // by the node being built, beside its operation's inputs
  std::map<int, Exchanger> exchangers{};  // by operation

  int most_rows(Value value) const {
    return value.outputs_only ? options.step_outputs : options.step_rows;
  }
  void need_per_thread(size_t bytes) { thread_bytes = std::max(thread_bytes, round_up(bytes, 64)); }
};

struct HostState : StateMemory, HostMemory {
  using HostMemory::HostMemory;
};

struct Frame {
  const Step& step;
  const kernels::Backend& kernels;
  const std::vector<Rows<float>>& values;
  const Weights& weights;
  const Weights& resident_experts;
  ExpertSlots* slots;  // null when the experts are resident
  std::byte* scratch;
  Rows<std::byte> thread_scratch;
  ThreadPool& pool;
  int threads;

  Rows<float> operator[](Value value) const { return values[value.id]; }
  int rows(Value value) const { return value.outputs_only ? step.outputs : step.rows(); }
  static std::byte* state(const Segment& segment) {
    return static_cast<HostState*>(segment.memory)->data();
  }

  // Runs task(index, thread) on the pool. A cancelled step stops here, between tasks.
  template <class Task>
  void parallel(int count, const Task& task) const {
    pool.run(count, threads, [&](int index, int thread) {
      if (!step.cancelled()) task(index, thread);
    });
    if (step.cancelled()) throw StepCancelled{};
  }

  // For light work on each row. A few rows are not worth another thread's attention.
  template <class Visit>
  void for_rows(int count, const Visit& visit) const {
    constexpr int kRows = 4;
    parallel(divide_up(count, kRows), [&](int task, int) {
      for (int row = task * kRows; row < std::min(count, (task + 1) * kRows); ++row) visit(row);
    });
  }

  void normalize(const float* x, const TensorRef& weight, float epsilon, float* out) const {
    const int n = weight->extent(0);
    const float scale = 1 / __builtin_sqrtf(kernels.sum_of_squares(x, n) / n + epsilon);
    kernels.scaled_product(x, weights.floats(weight), scale, out, n);
  }
};

using Node = std::function<void(const Frame&)>;

Node lower(const op::Embed&, const Operation&, Planner&);
Node lower(const op::Norm&, const Operation&, Planner&);
Node lower(const op::Add&, const Operation&, Planner&);
Node lower(const op::Scale&, const Operation&, Planner&);
Node lower(const op::SigmoidGate&, const Operation&, Planner&);
Node lower(const op::KeepOutputs&, const Operation&, Planner&);
Node lower(const op::Linear&, const Operation&, Planner&);
Node lower(const op::Rotation&, const Operation&, Planner&);
Node lower(const op::Attention&, const Operation&, Planner&);
Node lower(const op::Mlp&, const Operation&, Planner&);
Node lower(const op::Experts&, const Operation&, Planner&);
Node lower(const op::DeltaRule&, const Operation&, Planner&);

}  // namespace edge0::cpu
