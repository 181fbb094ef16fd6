// The operations whose state has a fixed size: a short convolution, and two recurrences.
#pragma once

#include "files/tensor.h"
#include "graph/state_need.h"

namespace edge0::op {

// inputs: x. Each channel is a weighted sum of its last few values.
struct Convolution {
  static constexpr int kMostTaps = 16;

  TensorRef kernel;  // [channels][taps]
  TensorRef bias;    // may be null
  bool silu = false;

  int taps() const { return kernel->extent(0); }
  int channels() const { return kernel->extent(1); }
  // The last inputs, as [taps - 1][channels].
  RecurrentState state() const { return {int64_t{taps() - 1} * channels(), 0, 0}; }
};

// The gated delta rule. inputs: queries, keys and values side by side; rates; time steps.
// With s = step + step_bias, the log of a value head's decay is decay * softplus(s).
struct DeltaRule {
  int key_heads, key_size;
  // Whether the value heads of a key head are neighbours. Else value head h has h % key_heads.
  bool grouped = false;
  TensorRef decay;  // for each value head
  TensorRef step_bias;
  // If not 0, each channel of a key has a time step, and decays by decay_bound * sigmoid(decay *
  // s).
  float decay_bound = 0;
  float epsilon;  // of the norms of queries and keys
  // Derived by the graph.
  int value_heads = 0, value_size = 0;

  int steps_per_head() const { return decay_bound != 0 ? key_size : 1; }
  int key_head_of(int head) const {
    return grouped ? head / (value_heads / key_heads) : head % key_heads;
  }
  RecurrentState state() const { return {0, int64_t{value_heads} * value_size, key_size}; }
};

// Mamba-2. inputs: x, B and C side by side; time steps. With s = softplus(step + step_bias):
//   state = exp(decay * s) * state + s * x B;  output = state . C + skip * x
struct StateSpace {
  int groups;  // of neighbouring heads, which share their B and C
  int state_size;
  TensorRef decay, step_bias, skip;  // for each head
  // Derived by the graph.
  int heads = 0, head_size = 0;

  RecurrentState state() const { return {0, int64_t{heads} * head_size, state_size}; }
};

}  // namespace edge0::op
