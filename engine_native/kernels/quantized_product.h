// Products with quantized weights. Within a block all sums are exact integers, and the blocks of a
// row are added in order, so every path below gives the same bits.
#pragma once

#include "kernels/byte_input.h"
#include "kernels/formats.h"
#include "kernels/row_tiles.h"

namespace edge0::kernels {
namespace {

template <class F>
class QuantizedProduct {
 protected:
  static constexpr int kOffset = F::kSigned ? kSignedBias : F::kOffset;
  static constexpr bool kNarrow = !kWideSums && !F::kSigned;
  static constexpr int kWords = F::kGroup / 4;
  // From here on, memory is no limit, and adjacent rows make for cheaper stores.
  static constexpr int kComputeBoundFrom = 16;
  // How many inputs meet each unpacked vector. Twice the registers take twice as many.
  static constexpr int kTileInputs = 6;
  static constexpr int kWideTileInputs = kLanes == 16 ? 2 * kTileInputs : kTileInputs;
  // In bytes. A stream for each lane is more than the processor keeps well ahead of by itself.
  static constexpr int kReadAhead = kLanes == 16 ? 256 : 384;
  static constexpr int kBlocksInALine = greater<int>(1, kCacheLine / F::kBytes);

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
    EDGE0_INLINE I32 scale(int g) const { return scales[g]; }
    EDGE0_INLINE I32 min_pair(int p) const { return mins[p]; }
  };

  // Asks for a block of each row, `ahead` bytes on. Each group takes a few of the rows, since a
  // burst would stall the arithmetic.
  template <CacheLevel kLevel = kFirstLevel>
  static EDGE0_INLINE void prefetch_rows(Rows rows, size_t ahead, int g) {
    for (int row = g; row < kLanes; row += F::kGroups) {
      prefetch<F::kBytes, kLevel>(rows.block, ahead + row * rows.stride);
    }
  }

  // kLanes rows as they lie in the file.
  struct Packed {
    const RowTile& tile;

    EDGE0_INLINE Rows rows(int b) const { return {tile.weights + b * F::kBytes, tile.stride}; }
    EDGE0_INLINE Factors head(int b) const { return {F::head(rows(b))}; }
    template <class Visit>
    EDGE0_INLINE void groups(int b, Visit visit) const {
      F::groups(rows(b), [&](int g, const auto& words) {
        if (b % kBlocksInALine == 0) prefetch_rows(rows(b), kReadAhead, g);
        visit(g, words);
      });
    }
  };

  struct UnpackedBlock {
    StoredFactors head;
    I32 words[F::kGroups][kWords];
  };

  // The same rows, unpacked.
  struct Unpacked {
    const UnpackedBlock* blocks;
    const RowTile* prefetched;  // if given, the tile after this one is asked for along the way

    EDGE0_INLINE const StoredFactors& head(int b) const { return blocks[b].head; }
    template <class Visit>
    EDGE0_INLINE void groups(int b, Visit visit) const {
      for (int g = 0; g < F::kGroups; ++g) {
        // As in prefetch_rows, which would cost this hottest loop another jump.
        for (int row = g; prefetched && row < kLanes; row += F::kGroups) {
          prefetch<F::kBytes>(prefetched->weights,
                              prefetched->next + row * prefetched->stride + b * F::kBytes);
        }
        visit(g, blocks[b].words[g]);
      }
    }
  };

  static EDGE0_INLINE void store_block_factors(const Factors& head, StoredFactors& stored) {
    stored.d = head.d;
    stored.dmin = head.dmin;
    for (int p = 0; p < F::kMinPairs; ++p) stored.mins[p] = head.min_pair(p);
  }

  __attribute__((flatten)) static void unpack(const Packed& packed, int count,
                                              UnpackedBlock* blocks) {
    for (int b = 0; b < count; ++b) {
      const Factors head = packed.head(b);
      StoredFactors& stored = blocks[b].head;
      store_block_factors(head, stored);
      packed.groups(b, [&](int g, const auto& words) {
        stored.scales[g] = head.scale(g);
        EDGE0_UNROLL
        for (int i = 0; i < kWords; ++i) blocks[b].words[g][i] = words[i];
      });
    }
  }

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

  template <int kInputs, class Words>
  static EDGE0_INLINE void add_group(const Words& words, const Input* const* inputs, int b, int g,
                                     I32* sums) {
    EDGE0_UNROLL
    for (int t = 0; t < kInputs; ++t) sums[t] = kOffset ? splat(inputs[t][b].starts[g]) : I32{};
    EDGE0_UNROLL
    for (int i = 0; i < kWords; ++i) {
      EDGE0_UNROLL
      for (int t = 0; t < kInputs; ++t) {
        sums[t] = add_word(sums[t], words[i], inputs[t][b].quants + g * F::kGroup, i);
      }
    }
  }

  template <int kInputs, class Weights, class Scales>
  static EDGE0_INLINE void add_groups(const Weights& weights, const Scales& head, int b,
                                      const Input* const* inputs, I32* block_sums) {
    weights.groups(b, [&](int g, const auto& words) {
      I32 sums[kInputs];
      add_group<kInputs>(words, inputs, b, g, sums);
      const I32 scale = F::kScaled ? head.scale(g) : I32{};
      EDGE0_UNROLL
      for (int t = 0; t < kInputs; ++t) block_sums[t] += scaled(sums[t], scale);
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

  template <int kInputs, class Weights>
  static EDGE0_INLINE void add_block(const Weights& weights, int b, const Input* const* inputs,
                                     F32* totals) {
    const auto& head = weights.head(b);
    I32 block_sums[kInputs] = {};
    if constexpr (F::kSumsByRow && std::is_same_v<Weights, Packed>) {
      block_sums[0] = F::sums_by_row(weights.rows(b), inputs[0][b].quants);
    } else {
      add_groups<kInputs>(weights, head, b, inputs, block_sums);
    }
    EDGE0_UNROLL
    for (int t = 0; t < kInputs; ++t) {
      totals[t] = add_to_total(totals[t], block_sums[t], head, inputs[t][b]);
    }
  }

  static EDGE0_INLINE void scatter(F32 totals, const RowTile& tile, float* out) {
    float lanes[kLanes];
    store(lanes, totals);
    for (int lane = 0; lane < tile.count; ++lane) out[lane * tile.step] = lanes[lane];
  }

  template <int kInputs, class Weights>
  __attribute__((noinline, flatten)) static void pass(const Product& product,
                                                      const Weights& weights, int first_input,
                                                      const RowTile& tile) {
    const Input* inputs[kInputs];
    for (int t = 0; t < kInputs; ++t) {
      inputs[t] = reinterpret_cast<const Input*>(product.inputs[first_input + t]);
    }
    F32 totals[kInputs] = {};
    for (int b = 0; b < product.columns / F::kBlock; ++b) {
      add_block<kInputs>(weights, b, inputs, totals);
    }
    EDGE0_UNROLL
    for (int t = 0; t < kInputs; ++t) {
      float* out = product.outputs[first_input + t] + tile.first;
      if (tile.step == 1 && tile.count == kLanes) {
        store(out, totals[t]);
      } else {
        scatter(totals[t], tile, out);
      }
    }
  }

  static void multiply(const Product& product) {
    const int blocks = product.columns / F::kBlock;
    auto* unpacked = reinterpret_cast<UnpackedBlock*>(product.scratch);
    const bool spread = product.count < kComputeBoundFrom;
    for_each_row_tile<kLanes>(product, spread, [&](RowTile tile) {
      if (tile.count < kLanes) {
        void* padded = std::memset(unpacked + blocks, 0, kLanes * tile.stride);
        std::memcpy(padded, tile.weights, tile.count * tile.stride);
        tile.weights = static_cast<std::byte*>(padded);
      }
      if (product.count <= F::kPackedInputs) {
        visit_tile<F::kPackedInputs>(0, product.count, [&](int first, auto size) {
          pass<size>(product, Packed{tile}, first, tile);
        });
      } else {
        unpack(Packed{tile}, blocks, unpacked);
        const auto visit = [&](int first, auto size) {
          pass<size>(product, Unpacked{unpacked, first == 0 ? &tile : nullptr}, first, tile);
        };
        int first = 0;
        for (; first + kWideTileInputs <= product.count; first += kWideTileInputs) {
          visit(first, std::integral_constant<int, kWideTileInputs>{});
        }
        for (; first < product.count; first += kTileInputs) {
          visit_tile<kTileInputs>(first, lesser(kTileInputs, product.count - first), visit);
        }
      }
    });
  }

  // For the unpacked tile, and for a short one filled up.
  static size_t scratch_bytes(int columns) {
    return columns / F::kBlock * (sizeof(UnpackedBlock) + kLanes * F::kBytes);
  }

 public:
  static constexpr ProductKernel kKernel{Input::row_bytes, Input::encode, scratch_bytes,
                                         multiply,         kLanes,        kWideTileInputs};
};

}  // namespace
}  // namespace edge0::kernels
