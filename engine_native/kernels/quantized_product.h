// Products with quantized weights. Within a block all sums are exact integers, and the blocks of a
// row are added in order, so every path below gives the same bits.
#pragma once

#include "kernels/byte_input.h"
#include "kernels/formats.h"
#include "kernels/kernels.h"

namespace edge0::kernels {
namespace {

template <class F>
class QuantizedProduct {
  static constexpr int kOffset = F::kSigned ? kSignedBias : F::kOffset;
  static constexpr bool kNarrow = !kWideSums && !F::kSigned;
  static constexpr int kWords = F::kGroup / 4;
  // Inputs that share one pass over the weights: as many as the registers hold sums for.
  static constexpr int kPackedInputs = 4;
  static constexpr int kUnpackedInputs = 6;
  // From here on, unpacking once into the cache beats unpacking on each pass.
  static constexpr int kUnpackFrom = 9;

  using Input = ByteInput<F::kBlock, F::kGroup, kOffset, F::kMinGroup, kNarrow>;
  using Factors = typename F::Factors;

  static EDGE0_INLINE Factors factors(Rows rows) {
    Factors head = F::head(rows);
    if constexpr (kNarrow && F::kScaled) {
      EDGE0_UNROLL
      for (I32& scale : head.scales) scale = (scale & 0xffff) | I32(U32(scale) << 16);
    }
    return head;
  }

  // kLanes rows as they lie in the file.
  struct Packed {
    const std::byte* weights;
    size_t stride;
    const std::byte* upcoming;

    EDGE0_INLINE Rows rows(int b) const { return {weights + b * F::kBytes, stride}; }
    EDGE0_INLINE Factors head(int b) const {
      // The rows are read side by side, which the processor's own prefetcher does not follow.
      prefetch<kLanes * F::kBytes>(upcoming, size_t(b) * kLanes * F::kBytes);
      return factors(rows(b));
    }
    template <class Visit>
    EDGE0_INLINE void groups(int b, Visit visit) const {
      F::groups(rows(b), visit);
    }
  };

  struct UnpackedBlock {
    Factors head;
    I32 words[F::kGroups][kWords];
  };

  struct Unpacked {
    const UnpackedBlock* blocks;

    EDGE0_INLINE const Factors& head(int b) const { return blocks[b].head; }
    template <class Visit>
    EDGE0_INLINE void groups(int b, Visit visit) const {
      for (int g = 0; g < F::kGroups; ++g) visit(g, blocks[b].words[g]);
    }
  };

  __attribute__((flatten)) static Unpacked unpack(Packed packed, int count, UnpackedBlock* blocks) {
    for (int b = 0; b < count; ++b) {
      blocks[b].head = packed.head(b);
      packed.groups(b, [&](int g, const auto& words) {
        EDGE0_UNROLL
        for (int i = 0; i < kWords; ++i) blocks[b].words[g][i] = words[i];
      });
    }
    return {blocks};
  }

  static EDGE0_INLINE I32 scaled(I32 sums, const Factors& head, int g) {
    if constexpr (kNarrow) return pair_products(sums, F::kScaled ? head.scales[g] : splat(0x10001));
    return F::kScaled ? sums * head.scales[g] : sums;
  }

  template <int kInputs, class Weights>
  static EDGE0_INLINE void add_block(const Weights& weights, int b, const Input* const* inputs,
                                     F32* totals) {
    const Factors& head = weights.head(b);
    I32 block_sums[kInputs] = {};
    weights.groups(b, [&](int g, const auto& words) {
      I32 sums[kInputs];
      EDGE0_UNROLL
      for (int t = 0; t < kInputs; ++t) sums[t] = kOffset ? splat(inputs[t][b].starts[g]) : I32{};
      EDGE0_UNROLL
      for (int i = 0; i < kWords; ++i) {
        EDGE0_UNROLL
        for (int t = 0; t < kInputs; ++t) {
          const I32 x = splat(load<int32_t>(inputs[t][b].quants + g * F::kGroup + 4 * i));
          sums[t] = F::kSigned ? add_signed_products(sums[t], words[i], x)
                               : add_products(sums[t], words[i], x);
        }
      }
      EDGE0_UNROLL
      for (int t = 0; t < kInputs; ++t) block_sums[t] += scaled(sums[t], head, g);
    });
    EDGE0_UNROLL
    for (int t = 0; t < kInputs; ++t) {
      F32 block = to_float(block_sums[t]) * head.d;
      if constexpr (F::kMinGroup != 0) {
        I32 mins{};
        EDGE0_UNROLL
        for (int p = 0; p < F::kMinPairs; ++p) {
          mins += pair_products(head.mins[p], splat(load<int32_t>(inputs[t][b].sums + 2 * p)));
        }
        block = fma(to_float(mins), -head.dmin, block);
      }
      totals[t] = fma(block, splat(inputs[t][b].scale), totals[t]);
    }
  }

  template <int kInputs, class Weights>
  __attribute__((noinline, flatten)) static void pass(const Product& product, Weights weights,
                                                      int first_input, Stretch rows) {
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
      rows.write(product.outputs[first_input + t] + product.first_output, totals[t]);
    }
  }

  static void multiply(const Product& product) {
    const int blocks = product.columns / F::kBlock;
    auto* unpacked = reinterpret_cast<UnpackedBlock*>(product.scratch);
    for_each_stretch(product.rows, [&](Stretch rows) {
      const size_t stride = product.row_bytes;
      const std::byte* weights = product.weights + rows.first * stride;
      const bool last = rows.first + kLanes >= product.rows;
      Packed packed{weights, stride, last ? product.upcoming : weights + kLanes * stride};
      if (rows.count < kLanes) {
        auto* padded = reinterpret_cast<std::byte*>(unpacked + blocks);
        std::memset(padded, 0, kLanes * stride);
        packed.weights = static_cast<std::byte*>(std::memcpy(padded, weights, rows.count * stride));
      }
      if (product.count < kUnpackFrom) {
        for_each_tile<kPackedInputs>(
            product.count, [&](int first, auto size) { pass<size>(product, packed, first, rows); });
      } else {
        const Unpacked cached = unpack(packed, blocks, unpacked);
        for_each_tile<kUnpackedInputs>(
            product.count, [&](int first, auto size) { pass<size>(product, cached, first, rows); });
      }
    });
  }

  static_assert(sizeof(UnpackedBlock) + kLanes * F::kBytes <= product_scratch_bytes(F::kBlock));

 public:
  static constexpr ProductKernel kKernel{Input::row_bytes, Input::encode, multiply};
};

}  // namespace
}  // namespace edge0::kernels
