// The operations that treat each row on its own, and those that choose rows.
#pragma once

#include "files/tensor.h"
#include "kernels/nonlinearity.h"

namespace edge0::op {

// inputs: x. Divides by the root of the mean square, in each of some equal groups of columns.
struct Norm {
  TensorRef weight;  // for each group, or one for all; may be null
  float epsilon;
  int groups = 1;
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

// inputs: x. Gives scale * factor * x.
struct Scale {
  float scale;
  TensorRef factor;  // one number; may be null
};

// inputs: x, and a gate for each of its columns.
struct Gate {
  kernels::Gating gating;
};

// inputs: x, and a gate for each of some equal groups of its columns. Gives x * sigmoid(gate).
struct SigmoidGate {};

// inputs: x. Of each equal group of its columns, keeps `count` from `first` on.
struct Columns {
  int first, count;
  int groups;
};

// inputs: x, y. Gives them side by side, group by group.
struct Join {
  int groups;
};

// inputs: x. Drops the rows whose logits are not wanted.
struct KeepOutputs {};

// inputs: x. One output for each segment, which is a whole text: its mean row, or else its first.
struct Pool {
  bool mean;
};

}  // namespace edge0::op
