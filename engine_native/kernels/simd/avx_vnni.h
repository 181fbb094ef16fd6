#pragma once

#include "kernels/simd/ymm.h"

namespace edge0::kernels {
namespace {

constexpr bool kWideSums = true;
constexpr int kSignedBias = 128;

EDGE0_INLINE I32 add_pair_products(I32 sums, I32 a, I32 b) {
  return I32(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(a), __m256i(b)));
}

EDGE0_INLINE I32 add_products(I32 sums, I32 w, I32 x) {
  return I32(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(w), __m256i(x)));
}

EDGE0_INLINE I32 add_signed_products(I32 sums, I32 w, I32 x) {
  return add_products(sums, I32(U32(w) ^ 0x80808080), x);
}

}  // namespace
}  // namespace edge0::kernels
