// What a device has to offer a Model.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "cancel_flag.h"
#include "common_state.h"
#include "experts/activity.h"

namespace edge0 {

// One sequence's keys, values and recurrent state, in the layout of the executor that made it.
class StateMemory {
 public:
  virtual ~StateMemory() = default;
};

// Consecutive tokens of one sequence.
struct Segment {
  StateMemory* memory;
  int position;  // of the first token
  int first_row;
  int rows;
  int outputs;                      // how many of the last tokens get logits
  int read_version, write_version;  // of recurrent state; see History
  const CancelFlag* cancel;         // may be null
};

struct Step {
  std::vector<Segment> segments;
  std::vector<int32_t> tokens;  // by row
  int outputs = 0;

  int rows() const { return tokens.size(); }
  // Decoding, with drafts or in a batch, wants logits for every token.
  bool is_prefill() const { return rows() > outputs; }
  bool cancelled() const {
    return std::all_of(segments.begin(), segments.end(), [](const Segment& segment) {
      return segment.cancel && segment.cancel->is_set();
    });
  }
};

// Thrown out of a step once all its segments are cancelled.
struct StepCancelled {};

class Executor {
 public:
  virtual ~Executor() = default;

  virtual std::unique_ptr<StateMemory> allocate_state() const = 0;
  virtual void run(const Step& step) = 0;
  // A row of the last step's outputs, in system memory.
  virtual const float* logits(int row) const = 0;
  virtual ExpertActivity expert_activity() const = 0;
};

// An executor on one device, whose states can be handed over to another.
class DeviceExecutor : public Executor {
 public:
  virtual void exchange(StateMemory& memory, const Exchange& exchange) = 0;
};

}  // namespace edge0
