#pragma once

#include "kernels/simd/ymm.h"

namespace edge0::kernels {
namespace {

constexpr bool kWideSums = false;
constexpr int kSignedBias = 0;

EDGE0_INLINE I32 add_pair_products(I32 sums, I32 a, I32 b) { return sums + pair_products(a, b); }

// Stops the compiler from regrouping a chain of integer sums, which would spill its terms.
EDGE0_INLINE I32 in_order(I32 sums) {
  asm("" : "+x"(sums));
  return sums;
}

EDGE0_INLINE I32 add_products(I32 sums, I32 w, I32 x) {
  return in_order(I32(U16(sums) + U16(_mm256_maddubs_epi16(__m256i(w), __m256i(x)))));
}

EDGE0_INLINE I32 add_signed_products(I32 sums, I32 w, I32 x) {
  const __m256i pairs =
      _mm256_maddubs_epi16(_mm256_abs_epi8(__m256i(w)), _mm256_sign_epi8(__m256i(x), __m256i(w)));
  return in_order(sums + pair_products(I32(pairs), splat(0x00010001)));
}

}  // namespace
}  // namespace edge0::kernels
