#pragma once

#include <vector>

#include "backends/cpu/low_ranks.h"
#include "backends/cpu/products.h"

namespace edge0::cpu {

// down(up(x), gated by gate(x)), for one set of weights or for many experts at once.
class GatedMlp {
 public:
  // Rows that share their weights.
  struct Group {
    ExpertMatrices matrices;
    const int* input_rows;  // null: the first `count`
    Rows<float> outputs;
    int count;
    int expert = 0;
    const float *gate_bias = nullptr, *up_bias = nullptr;  // both or neither
  };

  // The rows of all groups together are at most `uses` for each row of x.
  GatedMlp(Planner& planner, MlpWeights shapes, kernels::Gating gating, Value x, int uses);

  // Comes before `run`.
  void encode_inputs(const Frame& frame) const { inputs_.encode(frame, frame[x_], frame.rows(x_)); }
  void run(const Frame& frame, const std::vector<Group>& groups) const;

 private:
  // The rows that are computed together.
  struct Wave {
    std::vector<Product> widening, narrowing;
    std::vector<Update> widening_updates, narrowing_updates;
    std::vector<const Group*> groups;  // by row

    int rows() const { return groups.size(); }
  };

  // Adds `count` rows of a group, from `first` on.
  void extend(const Frame& frame, Wave& wave, const Group& group, int first, int count) const;
  void run_wave(const Frame& frame, const Wave& wave) const;
  void activate(const Frame& frame, const Wave& wave) const;

  MlpWeights shapes_;
  kernels::Gating gating_;
  Value x_;
  int hidden_;
  int wave_rows_;  // hidden rows at a time
  EncodedRows inputs_, activated_;
  Place<float> gates_, ups_;
  LowRanks for_gate_, for_up_, for_down_;
};

}  // namespace edge0::cpu
