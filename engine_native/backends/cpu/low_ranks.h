// What adapters add to products. Each output has one summation order, as in any product.
#pragma once

#include "backends/cpu/products.h"

namespace edge0::cpu {

// outputs[i] += scale * b(a(inputs[i])), for i < count
struct Update {
  const LowRank* factors;
  int expert;
  Rows<float> inputs, outputs;
  Rows<float> changes;  // room for b(a(inputs))
  int count;
};

// Those of all adapters for one weight.
class LowRanks {
 public:
  // The weight is applied to rows of `tokens`, up to `most_rows` at a time.
  LowRanks(Planner& planner, const TensorRef& weight, Value tokens, int most_rows);

  // The rows of one product. The i-th is that of token picks[first + i], or else first + i.
  struct Use {
    Rows<float> inputs, outputs;
    int count;
    const int* picks = nullptr;
    int first = 0;
    int expert = 0;
    int rows_before = 0;  // of those that are computed at the same time
  };

  void list(const Frame& frame, const Use& use, std::vector<Update>& updates) const;

 private:
  const LowRank* factors_for(const Step& step, int row) const;

  std::vector<LowRank> all_;
  bool outputs_only_;
  Place<float> changes_;
};

// The products, and the updates to their outputs. Those are too small to repay a round of the pool,
// so they are computed in the same one.
void multiply(const Frame& frame, const std::vector<Product>& products,
              const std::vector<Update>& updates);

}  // namespace edge0::cpu
