#pragma once

#include <vector>

#include "backends/cpu/products.h"

namespace edge0::cpu {

// down(silu(gate(x)) * up(x)), for one set of weights or for many experts at once.
class GatedMlp {
 public:
  // Rows that share their weights.
  struct Group {
    ExpertMatrices matrices;
    const int* input_rows;  // null: the first `count`
    Rows<float> outputs;
    int count;
  };

  // `most_uses` bounds the rows of all groups together.
  GatedMlp(Planner& planner, MlpWeights shapes, int most_inputs, int most_uses);

  void set_inputs(const Frame& frame, Rows<float> x, int count) const {
    inputs_.encode(frame, x, count);
  }
  void run(const Frame& frame, const std::vector<Group>& groups) const;

 private:
  void run_wave(const Frame& frame, const std::vector<Product>& widening,
                const std::vector<Product>& narrowing, int rows) const;
  void activate(const Frame& frame, int rows) const;

  MlpWeights shapes_;
  int hidden_;
  int wave_rows_;  // hidden rows at a time
  EncodedRows inputs_, activated_;
  Place<float> gates_, ups_;
};

}  // namespace edge0::cpu
