// What a back end has to offer a Model.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/cancel_flag.h"
#include "experts/activity.h"
#include "state/sequence.h"

namespace edge0 {

// Consecutive tokens of one sequence, which has reserved their pages.
struct Segment {
  const Sequence* sequence;
  int position;  // of the first token
  int first_row;
  int rows;
  int outputs;               // how many of the last tokens get logits
  const CancelFlag* cancel;  // may be null
  int second_from = 0;       // where the second text of a pair begins; 0: there is none
  int adapter = 0;           // its sequence's

  int type_at(int own_position) const { return second_from > 0 && own_position >= second_from; }
};

// What the tokens of the step after this one will be.
enum class Sequel {
  kUnknown,    // there may be no such step
  kDrawn,      // those that are drawn from this one
  kLikeliest,  // those too, and they will probably be the likeliest
};

struct Step {
  std::vector<Segment> segments;
  std::vector<int32_t> tokens;  // by row
  int outputs = 0;
  Sequel sequel = Sequel::kUnknown;
  std::vector<float> given{};  // a row for each token, if the graph takes them

  int rows() const { return tokens.size(); }
  int index_of(const Segment& segment) const { return &segment - segments.data(); }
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

  virtual void run(const Step& step) = 0;
  // A row of the last step's outputs, in system memory.
  virtual const float* logits(int row) const = 0;
  // The same row of `Graph::hidden`; null on a back end that does not keep it.
  virtual const float* hidden(int) const { return nullptr; }
  virtual ExpertActivity expert_activity() const = 0;
  // These two are safe during a step, and only our CPU kernels tell them.
  virtual StorageUse storage_use() const { return {}; }
  // The share of the present step that is done; 0 between steps.
  virtual float step_progress() const { return 0; }
  // The tokens that were drawn from the last step, by output. A device may begin on them.
  virtual void anticipate(const std::vector<int32_t>&) {}
  // Steps that the device had begun before they were asked for.
  virtual int64_t steps_ahead() const { return 0; }

  // The rest is for a back end that computes on a copy of the pages.

  // Brings the sequence's pages up to date.
  virtual void write_back(const Sequence&) {}
  // The sequence takes no more steps for now. Unless it is `sound`, its copy is wiped.
  virtual void release(const Sequence&, bool /*sound*/) {}
};

}  // namespace edge0
