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
    const int count = columns / kBlock;
    // In two rounds, so that no block waits for its own division.
    for (int b = 0; b < count; ++b) blocks[b].scale = largest(values + b * kBlock) / 127;
    for (int b = 0; b < count; ++b) blocks[b].round(values + b * kBlock);
  }

 private:
  static constexpr int kVectors = kBlock / kLanes;

  // Magnitudes order as integers do, with NaN on top, so a NaN reaches the scale and the result.
  static EDGE0_INLINE float largest(const float* values) {
    const auto larger = [](I32 a, I32 b) { return a > b ? a : b; };
    I32 magnitudes{};
    EDGE0_UNROLL
    for (int i = 0; i < kBlock; i += kLanes) {
      magnitudes = larger(magnitudes, load<I32>(values + i) & 0x7fffffff);
    }
    const int32_t bits = reduce(magnitudes, larger);
    return load<float>(&bits);
  }

  EDGE0_INLINE void round(const float* values) {
    const float inverse = scale > 1e-37f ? 1 / scale : 0;
    I32 rounded[kVectors];
    EDGE0_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      rounded[v] = I32(U32(load<F32>(values + v * kLanes) * inverse + kRounder) << 24) >> 24;
    }
    int32_t all[kBlock];
    std::memcpy(all, rounded, sizeof all);
    for (int i = 0; i < kBlock; ++i) quants[i] = static_cast<int8_t>(all[i]);
    add_up(rounded);
  }

  template <int kColumns>
  static EDGE0_INLINE I32 by_lane(const I32* rounded, int index) {
    I32 total{};
    EDGE0_UNROLL
    for (int v = 0; v < kColumns / kLanes; ++v) total += rounded[index * kColumns / kLanes + v];
    return total;
  }

  EDGE0_INLINE void add_up(const I32* rounded) {
    for (int g = 0; kOffset != 0 && g < kGroups; ++g) {
      const I32 lanes = -kOffset * by_lane<kGroup>(rounded, g);
      if constexpr (kNarrowStarts) {
        // Of each four columns, add_products gives two to a lane's low int16 and two to its high.
        const U32 halves = (U32(lanes) & 0xffff) << U32(lane_indexes() & 2) * 8;
        starts[g] = reduce(I32(halves), [](I32 a, I32 b) { return I32(U16(a) + U16(b)); });
      } else {
        starts[g] = sum_lanes(lanes);
      }
    }
    std::memset(sums, 0, sizeof sums);
    for (int s = 0; s < kSums; ++s) sums[s] = sum_lanes(by_lane<kMinGroup>(rounded, s));
  }
};

}  // namespace
}  // namespace edge0::kernels
