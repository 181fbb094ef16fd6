#pragma once

#include <memory>
#include <vector>

#include "executor.h"
#include "graph.h"
#include "history.h"
#include "ledger.h"
#include "model_options.h"

namespace edge0 {

// What a Model would reserve. Session state is for one State.
BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options);

// What a model has computed for one token sequence.
class State : public History {
 public:
  void close() { memory_.reset(); }

 private:
  friend class Model;

  State(int versions, std::unique_ptr<StateMemory> memory, std::weak_ptr<Executor> owner)
      : History(versions), memory_(std::move(memory)), owner_(std::move(owner)) {}

  std::unique_ptr<StateMemory> memory_;
  std::weak_ptr<Executor> owner_;
};

// A graph's weights and workspace on a device. `step` and `logits` are for one thread at a time.
class Model {
 public:
  struct Input {
    State* state;
    std::vector<int32_t> tokens;
    int outputs;               // how many of the last tokens get logits
    const CancelFlag* cancel;  // may be null
  };

  Model(std::shared_ptr<Ledger> ledger, const Graph& graph, const ModelOptions& options,
        const CancelFlag* cancel = nullptr);

  State create_state() const;
  // Appends each input's tokens to its state. Returns false if all were cancelled on the way.
  // Then, and after an error, no state has moved.
  bool step(const std::vector<Input>& inputs);
  // `vocabulary` values from the last step, in the order of its inputs.
  const float* logits(int row) const;
  int vocabulary() const { return vocabulary_; }
  ExpertActivity expert_activity() const;
  // Frees the memory as soon as no call is using it.
  void close();

 private:
  std::shared_ptr<Executor> executor() const;
  void check(const Input& input, const Step& step, const std::shared_ptr<Executor>& owner) const;

  ModelOptions options_;
  int vocabulary_;
  int state_versions_;
  int outputs_ = 0;
  std::shared_ptr<Executor> executor_;  // accessed atomically, as any thread may close it
};

}  // namespace edge0
