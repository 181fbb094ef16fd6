// Attention, and the positions that it turns its heads by.
#pragma once

#include <optional>
#include <utility>

#include "files/tensor.h"
#include "graph/state_need.h"

namespace edge0::op {

// The rotary angles of each token: position * scale_of(i) * base^(-2i / width) / divisors[i].
struct Rotation {
  int width;  // of the part of a head that turns
  float base;
  float scale = 1;
  TensorRef divisors{};  // may be null
  // These take their place in a model that is loaded with a context of at most `short_context`.
  TensorRef short_divisors{};
  int short_context = 0;
  // Between these two pairs, the scale sets in.
  std::optional<std::pair<float, float>> ramp{};
  float magnitude = 1;  // by which that part grows

  float scale_of(int pair) const;
  const TensorRef& divisors_for(int context) const {
    return context <= short_context ? short_divisors : divisors;
  }
};

// inputs: queries, the `stored_inputs` of keys and values, and a Rotation's result if it has one.
struct Attention {
  int head_size;
  float scale;
  int window = 0;            // how many positions a query sees; 0: all
  bool interleaved = false;  // a rotary pair is two neighbours, not one from each half
  bool gated = false;        // each query head is followed by a sigmoid gate for its output
  TensorRef query_norm{}, key_norm{};  // over each head; may be null
  float epsilon = 0;
  bool normed_values = false;  // with no weight
  TensorRef sinks{};  // for each head, the score of a further key whose value is 0; may be null
  // The scale grows by this times log(1 + the whole periods before the query).
  float sharpening = 0;
  int sharpening_period = 1;
  // If not 0, so much of a key is its value, and what follows turns. Else a head's start turns.
  int latent_size = 0;
  // Derived by the graph.
  int heads = 0, key_heads = 0;
  int source = -1;  // the operation whose keys and values it reads; -1: it has its own

  int value_size() const { return latent_size ? latent_size : head_size; }
  size_t stored_inputs() const { return source >= 0 ? 0 : cache().vectors(); }
  PositionalState cache() const { return {key_heads, head_size, window, latent_size > 0}; }
  StateNeed state() const { return source >= 0 ? StateNeed{} : cache(); }
  float periods_log(int position) const;
};

// inputs: queries, keys, values. Each token sees all of its segment, which is a whole text.
struct WholeAttention {
  int head_size;
  float scale;
};

}  // namespace edge0::op
