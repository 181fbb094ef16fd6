// What adapters add to products. Each output has one summation order, as in any product.
#pragma once

#include "backends/cpu/node.h"

namespace edge0::cpu {

// outputs[i] += scale * b(a(inputs[i])), for i < count
struct Update {
  const LowRank* factors;
  int expert;
  Rows<float> inputs, outputs;
  int count;
};

// Those of all adapters for one weight.
class LowRanks {
 public:
  // The rows of `tokens` are those that the weight is applied to.
  LowRanks(Planner& planner, const TensorRef& weight, Value tokens);

  // Some of those rows: the i-th is picks[first + i], or without picks first + i.
  struct Tokens {
    const int* picks;
    int first, count;
  };

  // Lists the updates of a product.
  void list(const Step& step, Tokens tokens, int expert, Rows<float> inputs, Rows<float> outputs,
            std::vector<Update>& updates) const;

 private:
  const LowRank* factors_for(const Step& step, int row) const;

  std::vector<LowRank> all_;
  bool outputs_only_;
};

// No two of them may have the same output.
void add_updates(const Frame& frame, const std::vector<Update>& updates);

}  // namespace edge0::cpu
