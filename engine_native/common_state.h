// The layout in which a sequence's state passes from one executor to another.
//
// An operation's state is a row of units. Attention has one for each position:
// half[keys, values][key_heads][padded_head(head_size)], padded with zeros. A delta rule has one
// for each version: float[taps - 1][channels], then float[value_heads][value_size][key_size].
#pragma once

#include "graph.h"

namespace edge0 {

// The sizes for which every GPU has flash attention.
constexpr int padded_head(int size) { return size <= 64 ? 64 : 2 * padded_head((size + 1) / 2); }

inline size_t unit_bytes(const op::Attention& attention) {
  return sizeof(ggml_fp16_t) * 2 * attention.key_heads * padded_head(attention.head_size);
}

inline size_t tail_bytes(const op::DeltaRule& rule) {
  return sizeof(float) * (rule.taps() - 1) * rule.channels();
}

inline size_t unit_bytes(const op::DeltaRule& rule) {
  return tail_bytes(rule) + sizeof(float) * rule.value_heads() * rule.value_size() * rule.key_size;
}

// Some consecutive units of one operation's state, and their copy in system memory.
struct Exchange {
  int operation;
  int first, count;
  std::byte* common;
  bool inward;  // from `common` into the state

  template <class T>
  void copy(T& own, T& in_common) const {
    inward ? own = in_common : in_common = own;
  }
};

}  // namespace edge0
