// What the back ends with 256-bit x86 vectors share.
#pragma once

#include <immintrin.h>

#define EDGE0_LANES 8
#include "kernels/simd/types.h"

namespace edge0::kernels {
namespace {

constexpr int kRegisters = 16;

EDGE0_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
EDGE0_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }

EDGE0_INLINE F32 load_halves(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
EDGE0_INLINE void store_halves(void* to, F32 values) {
  store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
EDGE0_INLINE F32 low_halves(I32 words) {
  const __m256i packed =
      _mm256_shuffle_epi8(__m256i(words), _mm256_set1_epi64x(0x0d0c090805040100));
  return _mm256_cvtph_ps(_mm256_castsi256_si128(_mm256_permute4x64_epi64(packed, 0b1000)));
}

EDGE0_INLINE Words load_transposed(const std::byte* from, size_t stride) {
  const auto rows = [&](int r) {
    return _mm256_set_m128i(load<__m128i>(from + (r + 4) * stride),
                            load<__m128i>(from + r * stride));
  };
  const __m256i a = rows(0), b = rows(1), c = rows(2), d = rows(3);
  const __m256i ab0 = _mm256_unpacklo_epi32(a, b), ab1 = _mm256_unpackhi_epi32(a, b);
  const __m256i cd0 = _mm256_unpacklo_epi32(c, d), cd1 = _mm256_unpackhi_epi32(c, d);
  return {{I32(_mm256_unpacklo_epi64(ab0, cd0)), I32(_mm256_unpackhi_epi64(ab0, cd0)),
           I32(_mm256_unpacklo_epi64(ab1, cd1)), I32(_mm256_unpackhi_epi64(ab1, cd1))}};
}

EDGE0_INLINE I32 shuffle(I32 bytes, I32 indexes) {
  return I32(_mm256_shuffle_epi8(__m256i(bytes), __m256i(indexes)));
}

EDGE0_INLINE I32 pair_products(I32 a, I32 b) {
  return I32(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

}  // namespace
}  // namespace edge0::kernels
