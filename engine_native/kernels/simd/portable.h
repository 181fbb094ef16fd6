#pragma once

#define EDGE0_LANES 4
#include "kernels/simd/types.h"

namespace edge0::kernels {
namespace {

constexpr bool kWideSums = false;
constexpr int kSignedBias = 0;

EDGE0_INLINE F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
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
  const U32 magnitude = U32(F32(I32(values) & 0x7fffffff) * 0x1p-112f);
  const U32 nearest_even = (magnitude + 0xfff + (magnitude >> 13 & 1)) >> 13;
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
