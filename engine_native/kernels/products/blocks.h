// A block of quantized weights times a block of inputs. All its sums are exact integers, so any way
// to take them gives the same bits.
#pragma once

#include "kernels/products/byte_input.h"
#include "kernels/products/formats.h"

namespace edge0::kernels {
namespace {

template <class F>
struct BlockMath {
  static constexpr int kOffset = F::kSigned ? kSignedBias : F::kOffset;
  static constexpr bool kNarrow = !kWideSums && !F::kSigned;
  static constexpr int kWords = F::kGroup / 4;

  using Input = ByteInput<F::kBlock, F::kGroup, kOffset, F::kMinGroup, kNarrow>;

  // A block's factors in the form that the sums take them, made as they are needed.
  struct Factors : Head {
    EDGE0_INLINE I32 scale(int g) const {
      const uint32_t index = g * F::kGroup / F::kScaleGroup, byte = index % 4;
      const I32 words = scales[index / 4];
      if (!kNarrow) return I32(U32(words) << (24 - 8 * byte)) >> 24;
      if (!F::kSignedScales) return pick_bytes(words, 0x80008000 + byte * 0x10001);
      return I32(I16(pick_bytes(words, byte * 0x01010101)) >> 8);
    }
    EDGE0_INLINE I32 min_pair(int p) const {
      return pick_bytes(mins[p / 2], 0x80018000 + p % 2 * 0x20002);
    }
  };

  // The same, made once.
  struct StoredFactors {
    F32 d, dmin;
    I32 scales[F::kGroups], mins[F::kMinPairs];

    EDGE0_INLINE void set_all_but_scales(const Factors& head) {
      d = head.d;
      dmin = head.dmin;
      for (int p = 0; p < F::kMinPairs; ++p) mins[p] = head.min_pair(p);
    }
    EDGE0_INLINE I32 scale(int g) const { return scales[g]; }
    EDGE0_INLINE I32 min_pair(int p) const { return mins[p]; }
  };

  static EDGE0_INLINE I32 scaled(I32 sums, I32 scale) {
    if constexpr (kNarrow) return pair_products(sums, F::kScaled ? scale : splat(0x10001));
    return F::kScaled ? sums * scale : sums;
  }

  static EDGE0_INLINE I32 add_word(I32 sums, I32 weights, const int8_t* quants, int word) {
#ifdef EDGE0_PRODUCTS_BY_LANE
    return add_lane_products(sums, weights, load<I32>(quants + word / 4 * 16), word % 4);
#else
    const I32 x = splat(load<int32_t>(quants + 4 * word));
    return F::kSigned ? add_signed_products(sums, weights, x) : add_products(sums, weights, x);
#endif
  }

  // Adds group g of some tiles, whose words and heads these are, to their blocks' sums.
  template <int kInputs, int kTiles, class Words, class Heads>
  static EDGE0_INLINE void add_group(const Words* words, const Heads* heads, int g,
                                     const Input* const* inputs, int b,
                                     I32 (&block_sums)[kInputs][kTiles]) {
    I32 sums[kInputs][kTiles];
    for_each_cell<kInputs, kTiles>(
        [&](int t, int v) { sums[t][v] = kOffset ? splat(inputs[t][b].starts[g]) : I32{}; });
    EDGE0_UNROLL
    for (int i = 0; i < kWords; ++i) {
      I32 weights[kTiles];
      EDGE0_UNROLL
      for (int v = 0; v < kTiles; ++v) weights[v] = in_register(words[v][i]);
      for_each_cell<kInputs, kTiles>([&](int t, int v) {
        sums[t][v] = add_word(sums[t][v], weights[v], inputs[t][b].quants + g * F::kGroup, i);
      });
    }
    for_each_cell<kInputs, kTiles>([&](int t, int v) {
      block_sums[t][v] += scaled(sums[t][v], F::kScaled ? heads[v].scale(g) : I32{});
    });
  }

  // All the rounding that a block brings.
  template <class Scales, class InputFactors>
  static EDGE0_INLINE F32 add_to_total(F32 total, I32 block_sums, const Scales& head,
                                       const InputFactors& input) {
    F32 block = to_float(block_sums) * head.d;
    if constexpr (F::kMinGroup != 0) {
      const auto sum_pair = [&](int p) { return splat(load<int32_t>(input.sums + 2 * p)); };
      I32 mins = pair_products(head.min_pair(0), sum_pair(0));
      EDGE0_UNROLL
      for (int p = 1; p < F::kMinPairs; ++p)
        mins = add_pair_products(mins, head.min_pair(p), sum_pair(p));
      block = fma(to_float(mins), -head.dmin, block);
    }
    return fma(block, splat(input.scale), total);
  }
};

// A block type has `heads` for its kTiles tiles. Its `sum` adds up their products with block b of
// each input, and calls with_group(g) on the way, which spreads out the requests for later weights.

// One tile, decoded as it is multiplied.
template <class F>
struct PackedBlock {
  using Math = BlockMath<F>;
  static constexpr int kTiles = 1;

  typename F::Rows rows;
  typename Math::Factors heads[kTiles]{{F::head(rows)}};

  template <class Sums, class WithGroup>
  EDGE0_INLINE void sum(const typename Math::Input* const* inputs, int b, Sums& sums,
                        WithGroup with_group) const {
    F::groups(rows, [&](int g, const auto& words) {
      with_group(g);
      Math::add_group(&words, heads, g, inputs, b, sums);
    });
  }
};

// Neighbouring tiles, decoded once for many inputs, of which each pass takes kInputs. x86's dot
// products wait for their sums, so they want twice as many under way.
template <class F, int Tiles = (kWideSums && kLanes >= 8 ? 2 : 1)>
struct UnpackedBlock {
  using Math = BlockMath<F>;
  static constexpr int kTiles = Tiles, kInputs = 6;

  typename Math::StoredFactors heads[kTiles];
  I32 words[F::kGroups][kTiles][Math::kWords];

  EDGE0_INLINE void set(int v, typename F::Rows rows) {
    const typename Math::Factors head{F::head(rows)};
    heads[v].set_all_but_scales(head);
    F::groups(rows, [&](int g, const auto& group) {
      heads[v].scales[g] = head.scale(g);
      EDGE0_UNROLL
      for (int i = 0; i < Math::kWords; ++i) words[g][v][i] = group[i];
    });
  }

  template <class Sums, class WithGroup>
  EDGE0_INLINE void sum(const typename Math::Input* const* inputs, int b, Sums& sums,
                        WithGroup with_group) const {
    EDGE0_KEEP_LOOP
    for (int g = 0; g < F::kGroups; ++g) {
      with_group(g);
      Math::add_group(words[g], heads, g, inputs, b, sums);
    }
  }
};

}  // namespace
}  // namespace edge0::kernels
