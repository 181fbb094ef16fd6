// Gated MLPs, alone and as routed experts.
#pragma once

#include <optional>

#include "files/tensor.h"
#include "kernels/nonlinearity.h"

namespace edge0 {

// down(up(x), gated by gate(x)). For routed experts, each tensor is a stack, with a part for each.
struct MlpWeights {
  TensorRef gate, up, down;

  size_t matrix_bytes() const {
    return gate->matrix_bytes() + up->matrix_bytes() + down->matrix_bytes();
  }
};

// Chooses a token's experts, and weighs them. Each tensor but the first may be null.
struct Router {
  // An expert's score is the softmax or the sigmoid of sharpness * weight(x) + bias.
  TensorRef weight, bias;
  float sharpness = 1;
  bool sigmoid = false;

  // The `used` highest are chosen, after adding choice_bias, from the `groups_used` groups of
  // neighbours whose two highest have the highest sums.
  TensorRef choice_bias;
  int groups = 1, groups_used = 1;
  int used;

  // Their weights are their scores, made to sum to 1 if so asked, times these two.
  bool normalize;
  float scale = 1;
  TensorRef expert_scales;

  int count() const { return weight->extent(1); }
};

namespace op {

// inputs: x
struct Mlp {
  MlpWeights weights;
  kernels::Gating gating;
};

// inputs: x, and what the router scores. The weighted sum of the experts that it chooses.
struct Experts {
  Router router;
  MlpWeights weights;
  kernels::Gating gating;
  std::optional<MlpWeights> biases{};  // which are always resident

  int count() const { return router.count(); }
  int used() const { return router.used; }
};

}  // namespace op
}  // namespace edge0
