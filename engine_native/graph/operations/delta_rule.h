// The gated delta rule, a recurrent layer.
#pragma once

#include "files/tensor.h"
#include "graph/state_need.h"

namespace edge0::op {

// inputs: queries, keys and values side by side; output gates; rates; time steps.
// Value head h pairs with key head h % key_heads.
struct DeltaRule {
  static constexpr int kMostTaps = 16;

  int key_heads, key_size;
  TensorRef convolution;  // [channels][taps]
  TensorRef decay;        // for each value head; the log of its decay for a time step of 1
  TensorRef step_bias;
  TensorRef norm;  // over each value head
  float epsilon;

  int value_heads() const { return decay->extent(0); }
  int value_size() const { return norm->extent(0); }
  int taps() const { return convolution->extent(0); }
  int channels() const { return convolution->extent(1); }
  // The last inputs as [taps - 1][channels], then a vector of key_size for each value.
  RecurrentState state() const {
    return {int64_t{taps() - 1} * channels(), int64_t{value_heads()} * value_size(), key_size};
  }
};

}  // namespace edge0::op
