// The operations that treat each row on its own, and those that choose rows.
#pragma once

#include "files/tensor.h"
#include "kernels/nonlinearity.h"

namespace edge0::op {

// inputs: x. Divides by the root of the mean square.
struct Norm {
  TensorRef weight;  // may be null
  float epsilon;
};

// inputs: x. Subtracts the mean first.
struct LayerNorm {
  TensorRef weight, bias;
  float epsilon;
};

// inputs: x
struct Activate {
  kernels::Nonlinearity function;
};

// inputs: x, y. Gives x + scale * y.
struct Add {
  float scale;
};

// inputs: x. Gives scale * x.
struct Scale {
  float scale;
};

// inputs: x, and a gate of width 1. Gives x * sigmoid(gate).
struct SigmoidGate {};

// inputs: x, y. Gives them side by side.
struct Join {};

// inputs: x. Drops the rows whose logits are not wanted.
struct KeepOutputs {};

// inputs: x. One output for each segment, which is a whole text: its mean row, or else its first.
struct Pool {
  bool mean;
};

}  // namespace edge0::op
