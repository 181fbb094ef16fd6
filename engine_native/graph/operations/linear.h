// Products of one input with some matrices.
#pragma once

#include "files/tensor.h"

namespace edge0 {

struct Projection {
  TensorRef weight;
  TensorRef bias;  // may be null
};

namespace op {

// inputs: x. One result for each projection.
struct Linear {
  std::vector<Projection> projections;
};

// inputs: x. Multiplies each head with its own matrix.
struct HeadLinear {
  TensorRef stack;
};

}  // namespace op
}  // namespace edge0
