#pragma once

#include <memory>
#include <vector>

#include "backends/executor.h"
#include "backends/model_options.h"
#include "base/ledger.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "sampling/draws.h"

namespace edge0 {

// What a Model reserves when it loads.
BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options);
// The most that the pages of one sequence take, on top of that.
size_t plan_sequence(const Graph& graph, const ModelOptions& options);
// The bytes of dense weights that each step reads from storage.
size_t plan_streaming(const Graph& graph, const ModelOptions& options);

// A graph's weights and workspace on a device. One thread at a time steps, samples, forks and
// parks; only `run` takes long, and while it does, the sequences of the step can be read.
class Model {
 public:
  struct Input {
    Sequence* sequence;
    std::vector<int32_t> tokens;
    int outputs;               // how many of the last tokens get logits
    const CancelFlag* cancel;  // may be null
    int second_from = 0;
  };

  // A model that serves a `base` takes turns with it on its threads, and keeps it in memory.
  Model(std::shared_ptr<Ledger> ledger, const Graph& graph, const ModelOptions& options,
        const CancelFlag* cancel = nullptr, const Model* base = nullptr);

  const std::shared_ptr<const PageSource>& pages() const { return pages_; }
  // Brings the pages up to date, which on a GPU takes a while. `fork` and `park` do it too.
  void write_back(const Sequence& sequence) const;
  // A sequence that shares the other's pages, up to the nearest point to `position`.
  SequenceRef fork(const Sequence& sequence, int position) const;
  // Leaves the sequence whole in its pages, where any thread may read them.
  void park(Sequence& sequence) const;
  // Empties a sequence whose state may not be numbers.
  void discard(Sequence& sequence) const;

  // A step appends each input's tokens to its sequence, in three parts. `run` returns false if all
  // inputs were cancelled on the way. Until `commit`, no sequence has moved.
  Step prepare(const std::vector<Input>& inputs, const std::vector<Draw>& draws,
               std::vector<float> given = {}) const;
  bool run(const Step& step);
  static void commit(const std::vector<Input>& inputs);

  // `output_width` values from the last step, in the order of its inputs.
  const float* logits(int row) const;
  const float* hidden(int row) const;
  std::vector<Drawn> sample(const std::vector<Draw>& draws) const;
  // For each row and token, as `sample` would report it. Each has at least one `top`.
  std::vector<Logprobs> score(const std::vector<std::pair<int, int32_t>>& asked, int top) const;

  int vocabulary() const { return vocabulary_; }
  int output_width() const { return output_width_; }
  int hidden_width() const { return hidden_width_; }
  ExpertActivity expert_activity() const;
  StorageUse storage_use() const;
  float step_progress() const;
  int64_t steps_ahead() const;
  // Frees the memory as soon as no call is using it.
  void close();

 private:
  struct Loaded {
    std::shared_ptr<Loaded> base;
    std::shared_ptr<ThreadPool> pool;
    // The first decodes, and the last prefills.
    std::vector<std::unique_ptr<Executor>> executors;
    Executor* latest = nullptr;
  };

  std::shared_ptr<Loaded> loaded() const;
  void require_own(const Sequence& sequence) const;
  void require_output(int row) const;
  void check(const Input& input, const Step& step) const;

  ModelOptions options_;
  int vocabulary_, output_width_ = 0, hidden_width_ = 0, given_width_;
  bool whole_texts_;
  int outputs_ = 0;
  std::shared_ptr<const PageSource> pages_;
  std::shared_ptr<Loaded> loaded_;  // accessed atomically, as any thread may close it
};

}  // namespace edge0
