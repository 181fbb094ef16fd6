#pragma once

#include <vector>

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
    const float *gate_bias = nullptr, *up_bias = nullptr;  // both or neither
  };

  // `most_uses` bounds the rows of all groups together.
  GatedMlp(Planner& planner, MlpWeights shapes, kernels::Gating gating, int most_inputs,
           int most_uses);

  void set_inputs(const Frame& frame, Rows<float> x, int count) const {
    inputs_.encode(frame, x, count);
  }
  void run(const Frame& frame, const std::vector<Group>& groups) const;

 private:
  // The rows that are computed together.
  struct Wave {
    std::vector<Product> widening, narrowing;
    std::vector<const Group*> groups;  // by row

    int rows() const { return groups.size(); }
  };

  void run_wave(const Frame& frame, const Wave& wave) const;
  void activate(const Frame& frame, const Wave& wave) const;

  MlpWeights shapes_;
  kernels::Gating gating_;
  int hidden_;
  int wave_rows_;  // hidden rows at a time
  EncodedRows inputs_, activated_;
  Place<float> gates_, ups_;
};

}  // namespace edge0::cpu
