// Products with weights in strips. A block's sum is an exact integer, and blocks are added in
// order.
#pragma once

#include "kernels/kernels.h"
#include "kernels/products/row_tiles.h"
#include "kernels/rowwise.h"
#include "kernels/strips.h"

namespace edge0::kernels {
namespace {

class StripProduct {
  static_assert(kStripRows == kPartRows);
  static constexpr int kVectors = kStripRows / kLanes;
  static constexpr int kTileInputs = lesser(12, kRegisters * 3 / 4 / kVectors);
  static constexpr size_t kPairBytes = kStripRows * sizeof(int32_t);

  struct Block {
    int16_t values[kStripBlock];
    float scale;
  };

  static size_t encoded_bytes(int columns) {
    return (columns + kStripBlock - 1) / kStripBlock * sizeof(Block);
  }

  static void encode(const float* values, void* encoded, int64_t columns) {
    using Shorts = int16_t __attribute__((vector_size(kLanes * 2)));
    auto* block = static_cast<Block*>(encoded);
    for (; columns > 0; columns -= kStripBlock, values += kStripBlock, ++block) {
      const int count = lesser<int64_t>(columns, kStripBlock);
      block->scale = __builtin_sqrtf(sum_of_squares(values, count)) / kBlockLength;
      // Below this, squares have lost their digits and the length cannot be trusted.
      const float inverse = block->scale > 1e-22f ? 1 / block->scale : 0;
      for (int i = 0; i < count; i += kLanes) {
        const I32 rounded = I32(load<F32>(values + i) * inverse + kRounder);
        store(block->values + i, __builtin_convertvector(rounded, Shorts));
      }
    }
  }

  // The passes over a strip share out the asking for the next one, so that memory is never idle.
  struct ReadAhead {
    size_t offset, step;  // from the strip's start, and for each pair of columns
  };

  template <int kInputs>
  __attribute__((noinline, flatten)) static void pass(const Product& product, int strip,
                                                      int first_input, ReadAhead ahead) {
    const std::byte* scales = product.weights + strip * kStripRows * product.row_bytes;
    const std::byte* words = scales + kStripRows * sizeof(float);
    const auto* inputs = reinterpret_cast<const Block* const*>(product.inputs + first_input);
    F32 totals[kInputs][kVectors] = {};
    for (int b = 0; b * kStripBlock < product.columns; ++b) {
      const int count = lesser(product.columns - b * kStripBlock, kStripBlock);
      I32 sums[kInputs][kVectors] = {};
      for (int i = 0; i < count; i += 2, words += kPairBytes) {
        prefetch<kPairBytes, kSecondLevel>(scales, ahead.offset);
        ahead.offset += ahead.step;
        I32 weights[kVectors];
        EDGE0_UNROLL
        for (int v = 0; v < kVectors; ++v)
          weights[v] = in_register(load<I32>(words + v * sizeof(I32)));
        EDGE0_UNROLL
        for (int t = 0; t < kInputs; ++t) {
          const I32 pair = splat(load<int32_t>(inputs[t][b].values + i));
          EDGE0_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            sums[t][v] = add_pair_products(sums[t][v], weights[v], pair);
          }
        }
      }
      EDGE0_UNROLL
      for (int t = 0; t < kInputs; ++t) {
        EDGE0_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          totals[t][v] = fma(to_float(sums[t][v]), splat(inputs[t][b].scale), totals[t][v]);
        }
      }
    }
    for (int t = 0; t < kInputs; ++t) {
      float* out = product.outputs[first_input + t] + strip * kStripRows;
      for (int v = 0; v < kVectors; ++v) {
        store(out + v * kLanes, totals[t][v] * load<F32>(scales + v * sizeof(F32)));
      }
    }
  }

  static void multiply(const Product& product) {
    const int end = lesser(product.end_part, product.rows / kStripRows);
    const size_t bytes = kStripRows * product.row_bytes;
    const int passes = (product.count + kTileInputs - 1) / kTileInputs;
    const size_t share = bytes / passes, step = (kPairBytes + passes - 1) / passes;
    for (int strip = product.first_part; strip < end; ++strip) {
      for_each_tile<kTileInputs>(product.count, [&](int first, auto inputs) {
        pass<inputs>(product, strip, first, {bytes + first / kTileInputs * share, step});
      });
    }
  }

  static size_t scratch_bytes(int) { return 0; }

 public:
  static constexpr ProductKernel kKernel{encoded_bytes, encode,      scratch_bytes,    multiply,
                                         kStripRows,    kTileInputs, /*batch_parts=*/2};
};

}  // namespace
}  // namespace edge0::kernels
