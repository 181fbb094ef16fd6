// Loops that do nothing but read memory or multiply bytes, to compare real kernels with.
#pragma once

#include "kernels/vector_math.h"

namespace edge0::kernels {
namespace {

// Several streams at once read faster than one.
inline int32_t read_memory(const std::byte* data, size_t size) {
  constexpr int kStreams = 4;
  const size_t length = size / kStreams;
  I32 seen{};
  for (size_t offset = 0; offset + sizeof(I32) <= length; offset += sizeof(I32)) {
    for (int s = 0; s < kStreams; ++s) seen |= load<I32>(data + s * length + offset);
  }
  return seen[0];
}

inline int32_t multiply_bytes(int64_t products) {
  constexpr int kChains = 12;
  I32 sums[kChains];
  for (int c = 0; c < kChains; ++c) sums[c] = splat(c);
  const I32 weights = lane_indexes();
  for (; products > 0; products -= kChains * sizeof(I32)) {
    EDGE0_UNROLL
    for (I32& sum : sums) sum = add_products(sum, weights, sum);
  }
  I32 seen{};
  for (I32 sum : sums) seen ^= sum;
  return seen[1];
}

}  // namespace
}  // namespace edge0::kernels
