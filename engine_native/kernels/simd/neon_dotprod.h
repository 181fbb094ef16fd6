#pragma once

#include <arm_neon.h>

#define EDGE0_LANES 4
#include "kernels/simd/types.h"

namespace edge0::kernels {
namespace {

constexpr int kRegisters = 32;
constexpr bool kWideSums = true;
constexpr int kSignedBias = 0;

EDGE0_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
EDGE0_INLINE F32 max(F32 a, F32 b) { return vmaxq_f32(a, b); }

EDGE0_INLINE F32 load_halves(const void* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }
EDGE0_INLINE void store_halves(void* to, F32 values) { store(to, vcvt_f16_f32(values)); }
EDGE0_INLINE F32 low_halves(I32 words) {
  return vcvt_f32_f16(vreinterpret_f16_s16(vmovn_s32(words)));
}

EDGE0_INLINE Words load_transposed(const std::byte* from, size_t stride) {
  const auto row = [&](int r) { return load<int32x4_t>(from + r * stride); };
  const int32x4x2_t ac = vzipq_s32(row(0), row(2)), bd = vzipq_s32(row(1), row(3));
  const int32x4x2_t low = vzipq_s32(ac.val[0], bd.val[0]), high = vzipq_s32(ac.val[1], bd.val[1]);
  return {{low.val[0], low.val[1], high.val[0], high.val[1]}};
}

EDGE0_INLINE I32 shuffle(I32 bytes, I32 indexes) {
  return I32(vqtbl1q_u8(uint8x16_t(bytes), uint8x16_t(indexes)));
}

EDGE0_INLINE I32 pair_products(I32 a, I32 b) {
  const int16x8_t x = int16x8_t(a), y = int16x8_t(b);
  return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

EDGE0_INLINE I32 add_pair_products(I32 sums, I32 a, I32 b) { return sums + pair_products(a, b); }

EDGE0_INLINE I32 add_products(I32 sums, I32 w, I32 x) {
  return vdotq_s32(sums, int8x16_t(w), int8x16_t(x));
}

EDGE0_INLINE I32 add_signed_products(I32 sums, I32 w, I32 x) { return add_products(sums, w, x); }

// The same, with one of four words as every lane's x, so that one load serves four products.
#define EDGE0_PRODUCTS_BY_LANE
EDGE0_INLINE I32 add_lane_products(I32 sums, I32 w, I32 words, int word) {
  const int8x16_t weights = int8x16_t(w), x = int8x16_t(words);
  if (word == 0) return vdotq_laneq_s32(sums, weights, x, 0);
  if (word == 1) return vdotq_laneq_s32(sums, weights, x, 1);
  if (word == 2) return vdotq_laneq_s32(sums, weights, x, 2);
  return vdotq_laneq_s32(sums, weights, x, 3);
}

}  // namespace
}  // namespace edge0::kernels
