// What the CPU's nodes are given: a Planner when they are built, and a Frame for each step.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "backends/cpu/weights.h"
#include "backends/executor.h"
#include "backends/model_options.h"
#include "base/arithmetic.h"
#include "experts/slots.h"
#include "graph/graph.h"
#include "kernels/kernels.h"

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

inline void scale_row(const float* x, float scale, float* out, int n) {
  std::transform(x, x + n, out, [scale](float value) { return value * scale; });
}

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

struct Planner {
  const Graph& graph;
  const ModelOptions& options;
  const StateLayout state{graph};
  Arena scratch{};                  // a node's own while it runs
  size_t thread_bytes = 0;          // scratch for each thread
  std::vector<Value> also_reads{};  // by the node being built, beside its operation's inputs

  StatePlace state_of(const Operation& operation) const {
    return state.places[graph.index_of(operation)];
  }
  int most_rows(Value value) const {
    return value.outputs_only ? options.step_outputs : options.step_rows;
  }
  void need_per_thread(size_t bytes) { thread_bytes = std::max(thread_bytes, round_up(bytes, 64)); }
};

// The pages of one kind that a segment reads, then those that it only writes.
struct PageTable {
  int first;  // the index of pages[0]
  std::vector<std::byte*> pages;
};

struct Frame {
  const Step& step;
  const std::vector<std::vector<PageTable>>& page_tables;  // by segment, then by kind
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
  const PageTable& pages(const Segment& segment, StatePlace place) const {
    return page_tables[step.index_of(segment)][place.kind];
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

  float norm_factor(const float* x, int n, float epsilon) const {
    return 1 / __builtin_sqrtf(kernels.sum_of_squares(x, n) / n + epsilon);
  }
  void normalize(const float* x, const TensorRef& weight, float epsilon, float* out) const {
    const int n = weight->extent(0);
    kernels.scaled_product(x, weights.floats(weight), norm_factor(x, n, epsilon), out, n);
  }
};

using Node = std::function<void(const Frame&)>;

Node lower(const op::Embed&, const Operation&, Planner&);
Node lower(const op::Norm&, const Operation&, Planner&);
Node lower(const op::Add&, const Operation&, Planner&);
Node lower(const op::Scale&, const Operation&, Planner&);
Node lower(const op::SigmoidGate&, const Operation&, Planner&);
Node lower(const op::KeepOutputs&, const Operation&, Planner&);
Node lower(const op::Places&, const Operation&, Planner&);
Node lower(const op::Given&, const Operation&, Planner&);
Node lower(const op::LayerNorm&, const Operation&, Planner&);
Node lower(const op::Activate&, const Operation&, Planner&);
Node lower(const op::Join&, const Operation&, Planner&);
Node lower(const op::Pool&, const Operation&, Planner&);
Node lower(const op::WholeAttention&, const Operation&, Planner&);
Node lower(const op::Linear&, const Operation&, Planner&);
Node lower(const op::Rotation&, const Operation&, Planner&);
Node lower(const op::Attention&, const Operation&, Planner&);
Node lower(const op::Mlp&, const Operation&, Planner&);
Node lower(const op::Experts&, const Operation&, Planner&);
Node lower(const op::DeltaRule&, const Operation&, Planner&);
Node lower(const op::StateSpace&, const Operation&, Planner&);
Node lower(const op::Convolution&, const Operation&, Planner&);
Node lower(const op::HeadLinear&, const Operation&, Planner&);
Node lower(const op::LookUp&, const Operation&, Planner&);
Node lower(const op::Gate&, const Operation&, Planner&);
Node lower(const op::Columns&, const Operation&, Planner&);

}  // namespace edge0::cpu
