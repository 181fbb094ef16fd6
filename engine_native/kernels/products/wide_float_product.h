// Products of many inputs with float weights, on AVX-512. A product has only eight running sums, so
// a vector holds those of two rows, and the bits are AVX2's.
#pragma once

#include "kernels/products/float_product.h"

namespace edge0::kernels {

extern const Backend avx2;

namespace {

template <class F, ggml_type kType>
class WideFloatProduct {
  static constexpr int kWidth = kLanes / 2;
  static constexpr int kPairs = 4, kRows = 2 * kPairs;
  static constexpr int kTileInputs = 6;
  // With fewer, memory is the limit.
  static constexpr int kLeastInputs = 4;
  // In shorter rows, adding up the lanes is most of the work.
  static constexpr int kLeastColumns = 128;

  static EDGE0_INLINE F32 read_pair(const std::byte* first, const std::byte* second) {
    if constexpr (F::kBytes == 4) {
      return _mm512_insertf32x8(_mm512_castps256_ps512(load<__m256>(first)), load<__m256>(second),
                                1);
    } else {
      const __m256i both = _mm256_set_m128i(load<__m128i>(second), load<__m128i>(first));
      return F::read(reinterpret_cast<const std::byte*>(&both));
    }
  }

  template <int kInputs>
  __attribute__((noinline, flatten)) static void pass(const Product& product, const RowTile& tile,
                                                      int first_input) {
    const auto* inputs = reinterpret_cast<const float* const*>(product.inputs + first_input);
    F32 sums[kInputs][kPairs] = {};
    const std::byte* weights = tile.weights;
    for (int column = 0; column < product.columns;
         column += kWidth, weights += kWidth * F::kBytes) {
      F32 pairs[kPairs];
      EDGE0_UNROLL
      for (int p = 0; p < kPairs; ++p) {
        pairs[p] = read_pair(weights + p * tile.stride, weights + (kPairs + p) * tile.stride);
      }
      for_each_cell<kInputs, kPairs>([&](int t, int p) {
        sums[t][p] =
            fma(pairs[p], _mm512_broadcast_f32x8(load<__m256>(inputs[t] + column)), sums[t][p]);
      });
    }
    for_each_cell<kInputs, kPairs>([&](int t, int p) {
      F32 totals = sums[t][p];
      EDGE0_UNROLL
      for (int distance = kWidth / 2; distance > 0; distance /= 2)
        totals += partners(totals, distance);
      float* out = product.outputs[first_input + t] + tile.first;
      out[p] = totals[0];
      out[kPairs + p] = totals[kWidth];
    });
  }

  static void multiply(const Product& product) {
    if (product.count < kLeastInputs || product.columns < kLeastColumns ||
        product.columns % kWidth != 0 || product.rows % kRows != 0) {
      return avx2.product(kType)->multiply(product);
    }
    for_each_tile<kTileInputs>(product.count, [&](int first_input, auto inputs) {
      for_each_row_tile<kRows>(product, /*spread=*/false, [&](const RowTile& tile) {
        pass<inputs>(product, tile, first_input);
      });
    });
  }

 public:
  static constexpr ProductKernel kKernel{float_row_bytes, copy_floats, no_scratch,       multiply,
                                         kRows,           kTileInputs, /*batch_parts=*/4};
};

}  // namespace
}  // namespace edge0::kernels
