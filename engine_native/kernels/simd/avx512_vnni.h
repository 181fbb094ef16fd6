#pragma once

// GCC 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#define EDGE0_LANES 16
#include "kernels/simd/types.h"

namespace edge0::kernels {
namespace {

constexpr int kRegisters = 32;
constexpr bool kWideSums = true;
constexpr int kSignedBias = 128;

EDGE0_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
EDGE0_INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }

EDGE0_INLINE F32 load_halves(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
EDGE0_INLINE void store_halves(void* to, F32 values) {
  store(to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
EDGE0_INLINE F32 low_halves(I32 words) {
  return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(words)));
}

EDGE0_INLINE Words load_transposed(const std::byte* from, size_t stride) {
  const auto rows = [&](int r) {
    __m512i four = _mm512_castsi128_si512(load<__m128i>(from + r * stride));
    four = _mm512_inserti32x4(four, load<__m128i>(from + (r + 4) * stride), 1);
    four = _mm512_inserti32x4(four, load<__m128i>(from + (r + 8) * stride), 2);
    return _mm512_inserti32x4(four, load<__m128i>(from + (r + 12) * stride), 3);
  };
  const __m512i a = rows(0), b = rows(1), c = rows(2), d = rows(3);
  const __m512i ab0 = _mm512_unpacklo_epi32(a, b), ab1 = _mm512_unpackhi_epi32(a, b);
  const __m512i cd0 = _mm512_unpacklo_epi32(c, d), cd1 = _mm512_unpackhi_epi32(c, d);
  return {{I32(_mm512_unpacklo_epi64(ab0, cd0)), I32(_mm512_unpackhi_epi64(ab0, cd0)),
           I32(_mm512_unpacklo_epi64(ab1, cd1)), I32(_mm512_unpackhi_epi64(ab1, cd1))}};
}

EDGE0_INLINE I32 shuffle(I32 bytes, I32 indexes) {
  return I32(_mm512_shuffle_epi8(__m512i(bytes), __m512i(indexes)));
}

EDGE0_INLINE I32 pair_products(I32 a, I32 b) {
  return I32(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}

EDGE0_INLINE I32 add_pair_products(I32 sums, I32 a, I32 b) {
  return I32(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}

EDGE0_INLINE I32 add_products(I32 sums, I32 w, I32 x) {
  return I32(_mm512_dpbusd_epi32(__m512i(sums), __m512i(w), __m512i(x)));
}

EDGE0_INLINE I32 add_signed_products(I32 sums, I32 w, I32 x) {
  return add_products(sums, I32(U32(w) ^ 0x80808080), x);
}

}  // namespace
}  // namespace edge0::kernels
