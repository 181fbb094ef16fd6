// Gated MLPs, alone and as routed experts.
#pragma once

#include "files/tensor.h"

namespace edge0 {

// down(silu(gate(x)) * up(x)). For routed experts, each tensor is a stack of matrices.
struct MlpWeights {
  TensorRef gate, up, down;

  size_t matrix_bytes() const {
    return gate->matrix_bytes() + up->matrix_bytes() + down->matrix_bytes();
  }
};

namespace op {

// inputs: x
struct Mlp {
  MlpWeights weights;
};

// inputs: x. The weighted sum of the `used` experts that the router scores highest.
struct Experts {
  TensorRef router;
  MlpWeights weights;
  int used;
  bool normalize;  // the weights of the chosen experts sum to 1

  int count() const { return router->extent(1); }
};

}  // namespace op
}  // namespace edge0
