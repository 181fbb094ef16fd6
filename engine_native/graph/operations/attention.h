// Attention, and the positions that it turns its heads by.
#pragma once

#include "files/tensor.h"
#include "graph/state_need.h"

namespace edge0::op {

// The rotary angles of each token: position * scale * base^(-2i / width) / divisors[i].
struct Rotation {
  int width;  // the leading part of a head that turns
  float base;
  float scale;
  TensorRef divisors;  // may be null
};

// inputs: queries, keys, values, and a Rotation's result if the layer has one.
struct Attention {
  int head_size;
  float scale;
  int window;                      // how many positions a query sees; 0: all
  bool interleaved;                // a rotary pair is two neighbours, not one from each half
  bool gated;                      // each query head is followed by a sigmoid gate for its output
  TensorRef query_norm, key_norm;  // over each head; may be null
  float epsilon;
  // Derived by the graph.
  int heads = 0, key_heads = 0;

  PositionalState state() const { return {key_heads, head_size, window}; }
};

// inputs: queries, keys, values. Each token sees all of its segment, which is a whole text.
struct WholeAttention {
  int head_size;
  float scale;
};

}  // namespace edge0::op
