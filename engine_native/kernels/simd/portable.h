#pragma once

#define EDGE0_LANES 4
#include "kernels/simd/types.h"

namespace edge0::kernels {
namespace {

constexpr int kRegisters = 16;
constexpr bool kWideSums = false;
constexpr int kSignedBias = 0;

inline F32 fma_by_lane(F32 a, F32 b, F32 c) {
  for (int i = 0; i < kLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}

#ifdef __FP_FAST_FMAF
EDGE0_INLINE F32 fma(F32 a, F32 b, F32 c) { return fma_by_lane(a, b, c); }
#else
// Without the instruction the C library is exact but slow. In doubles the product is exact, and
// rounding the sum twice is wrong only if it first lands halfway between two floats.
__attribute__((noinline)) inline F32 fma(F32 a, F32 b, F32 c) {
  using F64 = double __attribute__((vector_size(kLanes * 8)));
  using U64 = uint64_t __attribute__((vector_size(kLanes * 8)));
  const F64 sums = __builtin_convertvector(a, F64) * __builtin_convertvector(b, F64) +
                   __builtin_convertvector(c, F64);
  const U32 low_words = __builtin_convertvector(U64(sums), U32);
  const I32 magnitudes = __builtin_convertvector(U64(sums) >> 32, I32) & 0x7fffffff;
  const I32 halfway = (low_words & 0x1fffffff) == 0x10000000;
  const I32 denormal = (magnitudes > 0) & (magnitudes < 0x38100000);  // its halfway lies elsewhere
  using Pair = uint64_t __attribute__((vector_size(kLanes * 4)));
  const Pair in_doubt = Pair(halfway | denormal);
  if (in_doubt[0] | in_doubt[1]) return fma_by_lane(a, b, c);
  return __builtin_convertvector(sums, F32);
}
#endif

EDGE0_INLINE F32 max(F32 a, F32 b) { return a > b ? a : b; }

// A half's exponent and mantissa, moved into a float's, are its value times 2^-112.
EDGE0_INLINE F32 low_halves(I32 words) {
  const I32 magnitude = (words & 0x7fff) << 13;
  const I32 not_finite = (magnitude >= 0x0f800000) & 0x7f800000;
  return F32(I32(F32(magnitude) * 0x1p112f) | not_finite | I32((U32(words) & 0x8000) << 16));
}
EDGE0_INLINE F32 load_halves(const void* from) {
  using Halves = uint16_t __attribute__((vector_size(kLanes * 2)));
  return low_halves(__builtin_convertvector(load<Halves>(from), I32));
}
// For values within a half's range.
EDGE0_INLINE void store_halves(void* to, F32 values) {
  using Halves = uint16_t __attribute__((vector_size(kLanes * 2)));
  const F32 magnitude = F32(I32(values) & 0x7fffffff);
  const U32 moved = U32(magnitude * 0x1p-112f);
  const U32 normal = (moved + 0xfff + (moved >> 13 & 1)) >> 13;
  // The last place of 0.5 is that of a denormal half, so the addition does the rounding.
  const U32 denormal = U32(magnitude + 0.5f) - U32(splat(0.5f));
  const U32 nearest_even = magnitude < 0x1p-14f ? denormal : normal;
  store(to, __builtin_convertvector(nearest_even | (U32(values) >> 16 & 0x8000), Halves));
}

EDGE0_INLINE Words load_transposed(const std::byte* from, size_t stride) {
  const auto row = [&](int r) { return load<I32>(from + r * stride); };
  const I32 a = row(0), b = row(1), c = row(2), d = row(3);
  const auto word = [&](int i) { return I32{a[i], b[i], c[i], d[i]}; };
  return {{word(0), word(1), word(2), word(3)}};
}

__attribute__((noinline)) inline I32 shuffle(I32 bytes, I32 indexes) {
  using Bytes = uint8_t __attribute__((vector_size(kLanes * 4)));
  Bytes picked = Bytes(indexes);
  for (int i = 0; i < 16; ++i) picked[i] = picked[i] < 16 ? Bytes(bytes)[picked[i]] : 0;
  return I32(picked);
}

EDGE0_INLINE I32 pair_products(I32 a, I32 b) {
  const auto low = [](I32 pairs) { return I32(U32(pairs) << 16) >> 16; };
  return low(a) * low(b) + (a >> 16) * (b >> 16);
}

EDGE0_INLINE I32 add_pair_products(I32 sums, I32 a, I32 b) { return sums + pair_products(a, b); }

EDGE0_INLINE I32 add_products(I32 sums, I32 w, I32 x) {
  const auto even = [](I32 bytes) { return I16(U16(bytes) << 8) >> 8; };
  return I32(U16(sums) + U16(even(w) * even(x) + (I16(w) >> 8) * (I16(x) >> 8)));
}

EDGE0_INLINE I32 add_signed_products(I32 sums, I32 w, I32 x) {
  const I32 pairs = add_products(I32{}, w, x);
  return sums + (pairs >> 16) + (I32(U32(pairs) << 16) >> 16);
}

}  // namespace
}  // namespace edge0::kernels
