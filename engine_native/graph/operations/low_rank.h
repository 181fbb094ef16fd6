// What an adapter adds to a product.
#pragma once

#include "files/tensor.h"

namespace edge0 {

// For the tokens of one adapter, weight(x) becomes weight(x) + scale * b(a(x)). For routed experts,
// both are stacks.
struct LowRank {
  int adapter;  // counted from 1
  TensorRef a, b;
  float scale;

  int rank() const { return a->extent(1); }
};

}  // namespace edge0
