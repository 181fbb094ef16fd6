// The operations that a graph begins with.
#pragma once

#include "files/tensor.h"

namespace edge0::op {

struct Embed {
  TensorRef table;
  float scale;
};

// The same from a table that stays in its file, and so takes no memory.
struct LookUp {
  TensorRef table;
  float scale;
};

// inputs: x. Adds each token's row of `positions`, and of `types`: the first, or from a segment's
// `second_from` on, the second.
struct Places {
  TensorRef positions, types;
};

// The rows that come with the step, such as another model's hidden states.
struct Given {};

}  // namespace edge0::op
