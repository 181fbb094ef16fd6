// Unpacked blocks for Arm's matrix instruction, which takes two inputs through two rows.
#pragma once

#include "kernels/products/quantized_product.h"

namespace edge0::kernels {
namespace {

// One half of each vector, side by side.
EDGE0_INLINE I32 halves(I32 a, I32 b, int half) {
  return I32(half ? vzip2q_s64(int64x2_t(a), int64x2_t(b))
                  : vzip1q_s64(int64x2_t(a), int64x2_t(b)));
}

template <class F>
struct PairedBlock : UnpackedBlock<F, /*Tiles=*/2> {
  using Base = UnpackedBlock<F, 2>;
  using Math = BlockMath<F>;
  static constexpr int kInputs = 4;
  static constexpr int kRowPairs = 2 * Base::kTiles;

  // Each two words become eight columns of the first two rows, then of the other two.
  EDGE0_INLINE void set(int v, typename F::Rows rows) {
    Base::set(v, rows);
    for (auto& group : this->words) {
      for (I32* word = group[v]; word < group[v] + Math::kWords; word += 2) {
        store(word, vzipq_s32(word[0], word[1]));
      }
    }
  }

  template <int kCount, class WithGroup>
  EDGE0_INLINE void sum(const typename Math::Input* const* inputs, int b,
                        I32 (&sums)[kCount][Base::kTiles], WithGroup with_group) const {
    constexpr int kPairs = (kCount + 1) / 2;
    // A last input without a partner is its own.
    const auto input = [&](int pair, int i) {
      return inputs[lesser(2 * pair + i, kCount - 1)] + b;
    };
    I32 block_sums[kPairs][kRowPairs] = {};
    EDGE0_KEEP_LOOP
    for (int g = 0; g < F::kGroups; ++g) {
      with_group(g);
      I32 group_sums[kPairs][kRowPairs] = {};
      if constexpr (Math::kOffset != 0) {
        for_each_cell<kPairs, kRowPairs>([&](int p, int r) {
          group_sums[p][r] =
              halves(splat(input(p, 0)->starts[g]), splat(input(p, 1)->starts[g]), 0);
        });
      }
      EDGE0_UNROLL
      for (int eight = 0; eight < F::kGroup / 8; ++eight) {
        const int first = g * F::kGroup + eight / 2 * 16;
        for_each_cell<kPairs, kRowPairs>([&](int p, int r) {
          const I32 x = halves(load<I32>(input(p, 0)->quants + first),
                               load<I32>(input(p, 1)->quants + first), eight % 2);
          group_sums[p][r] =
              add_matrix_products(group_sums[p][r], x, this->words[g][r / 2][2 * eight + r % 2]);
        });
      }
      for_each_cell<kPairs, kRowPairs>([&](int p, int r) {
        const I32 scales = F::kScaled ? this->heads[r / 2].scale(g) : I32{};
        block_sums[p][r] += Math::scaled(group_sums[p][r], halves(scales, scales, r % 2));
      });
    }
    for_each_cell<kCount, Base::kTiles>([&](int t, int v) {
      sums[t][v] = halves(block_sums[t / 2][2 * v], block_sums[t / 2][2 * v + 1], t % 2);
    });
  }
};

template <class F>
using I8mmProduct = BlockProduct<F, PairedBlock<F>>;

}  // namespace
}  // namespace edge0::kernels
