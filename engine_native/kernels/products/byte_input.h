// An input row as signed bytes, with the sums that a weight format needs beside them.
#pragma once

#include "kernels/vector_math.h"

namespace edge0::kernels {
namespace {

template <int kBlock, int kGroup, int kOffset, int kMinGroup, bool kNarrowStarts>
struct ByteInput {
  static constexpr int kGroups = kBlock / kGroup;
  static constexpr int kSums = kMinGroup ? kBlock / kMinGroup : 0;

  int8_t quants[kBlock];
  float scale;
  // What each group's sum starts from, so that the weights' offset costs no instruction.
  int32_t starts[kOffset ? kGroups : 1];
  int16_t sums[kSums + kSums % 2 ? kSums + kSums % 2 : 2];

  static size_t row_bytes(int columns) { return columns / kBlock * sizeof(ByteInput); }

  static void encode(const float* values, void* encoded, int64_t columns) {
    auto* blocks = static_cast<ByteInput*>(encoded);
    for (int b = 0; b < columns / kBlock; ++b) {
      blocks[b].round(values + b * kBlock);
      blocks[b].add_up();
    }
  }

 private:
  EDGE0_INLINE void round(const float* values) {
    // Magnitudes order as integers do, with NaN on top, so a NaN reaches the scale and the result.
    const auto larger = [](I32 a, I32 b) { return a > b ? a : b; };
    I32 magnitudes{};
    for (int i = 0; i < kBlock; i += kLanes) {
      magnitudes = larger(magnitudes, load<I32>(values + i) & 0x7fffffff);
    }
    const int32_t largest = reduce(magnitudes, larger);
    scale = load<float>(&largest) / 127;
    const float inverse = scale > 1e-37f ? 1 / scale : 0;
    int32_t rounded[kBlock];
    for (int i = 0; i < kBlock; i += kLanes) {
      store(rounded + i, load<F32>(values + i) * inverse + kRounder);
    }
    for (int i = 0; i < kBlock; ++i) quants[i] = static_cast<int8_t>(rounded[i]);
  }

  // The sums of `count` quants, split as add_products splits them between a lane's two int16.
  EDGE0_INLINE void sum_pairs(int first, int count, int& low, int& high) const {
    low = high = 0;
    for (const int8_t* q = quants + first; q < quants + first + count; q += 4) {
      low += q[0] + q[1];
      high += q[2] + q[3];
    }
  }

  EDGE0_INLINE void add_up() {
    if constexpr (kOffset != 0) {
      for (int g = 0, low, high; g < kGroups; ++g) {
        sum_pairs(g * kGroup, kGroup, low, high);
        starts[g] = kNarrowStarts ? uint32_t(-kOffset * high) << 16 | uint16_t(-kOffset * low)
                                  : -kOffset * (low + high);
      }
    }
    std::memset(sums, 0, sizeof sums);
    for (int s = 0; s < kSums; ++s) {
      for (int i = 0; i < kMinGroup; ++i) sums[s] += quants[s * kMinGroup + i];
    }
  }
};

}  // namespace
}  // namespace edge0::kernels
