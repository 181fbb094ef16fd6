// Products with F32, F16 and BF16 weights. Each output is a WideSum over its columns, whatever the
// shape of the tile.
#pragma once

#include "kernels/products/row_tiles.h"

namespace edge0::kernels {
namespace {

struct Floats {
  static constexpr size_t kBytes = 4;
  static EDGE0_INLINE F32 read(const std::byte* from) { return load<F32>(from); }
};

struct Halves {
  static constexpr size_t kBytes = 2;
  static EDGE0_INLINE F32 read(const std::byte* from) { return load_halves(from); }
};

struct BrainFloats {
  static constexpr size_t kBytes = 2;
  static EDGE0_INLINE F32 read(const std::byte* from) {
    using Shorts = uint16_t __attribute__((vector_size(kLanes * 2)));
    return F32(__builtin_convertvector(load<Shorts>(from), U32) << 16);
  }
};

inline size_t float_row_bytes(int columns) { return columns * sizeof(float); }
inline size_t no_scratch(int) { return 0; }
inline void copy_floats(const float* values, void* encoded, int64_t columns) {
  std::memcpy(encoded, values, columns * sizeof(float));
}

template <class F>
class FloatProduct {
  // With wider sums, a tile's would not fit in AVX2's registers.
  static constexpr int kWidth = 8;
  static constexpr int kRows = 4;
  static constexpr int kTileInputs = 3;
  // So many weight rows meet a tile of inputs while it is in the first cache.
  static constexpr int kBatchParts = 4;
  // In rows up to this length, such as an adapter has, adding up the lanes is most of the work.
  static constexpr int kShortRow = 64;

  static EDGE0_INLINE F32 read(const std::byte* row, Stretch columns) {
    if (columns.count == kLanes) return F::read(row + columns.first * F::kBytes);
    std::byte padded[kLanes * F::kBytes] = {};
    std::memcpy(padded, row + columns.first * F::kBytes, columns.count * F::kBytes);
    return F::read(padded);
  }

  template <int kInputs>
  __attribute__((noinline, flatten)) static void pass(const Product& product, const RowTile& tile,
                                                      int first_input) {
    // A short tile repeats its last row.
    const std::byte* rows[kRows];
    for (int r = 0; r < kRows; ++r)
      rows[r] = tile.weights + lesser(r, tile.count - 1) * tile.stride;
    const auto* inputs = reinterpret_cast<const float* const*>(product.inputs + first_input);
    WideSum<kWidth> totals[kRows][kInputs];
    for_each_summed_stretch<kWidth>(product.columns, [&](Stretch columns, int part) {
      F32 x[kInputs];
      EDGE0_UNROLL
      for (int t = 0; t < kInputs; ++t) x[t] = in_register(columns.read(inputs[t]));
      EDGE0_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const F32 w = read(rows[r], columns);
        EDGE0_UNROLL
        for (int t = 0; t < kInputs; ++t) {
          F32& sum = totals[r][t].parts[part];
          sum = fma(w, x[t], sum);
        }
      }
    });
    EDGE0_UNROLL
    for (int t = 0; t < kInputs; ++t) {
      float* out = product.outputs[first_input + t] + tile.first;
      EDGE0_UNROLL
      for (int r = 0; r < kRows; ++r)
        out[lesser(r, tile.count - 1) * tile.step] = totals[r][t].total();
    }
  }

  // The same sums for kLanes neighbouring rows, whose lanes are added up together.
  static EDGE0_INLINE F32 short_rows(const std::byte* weights, size_t row_bytes, const float* input,
                                     int columns) {
    WideSum<kWidth> totals[kLanes];
    for (int first = 0; first < columns; first += kWidth) {
      EDGE0_UNROLL
      for (int part = 0; part < kWidth / kLanes; ++part) {
        const int column = first + part * kLanes;
        const F32 x = load<F32>(input + column);
        EDGE0_UNROLL
        for (int r = 0; r < kLanes; ++r) {
          F32& sum = totals[r].parts[part];
          sum = fma(F::read(weights + r * row_bytes + column * F::kBytes), x, sum);
        }
      }
    }
    F32 sums[kLanes];
    EDGE0_UNROLL
    for (int r = 0; r < kLanes; ++r) sums[r] = totals[r].as_one();
    return sum_lanes_of_each(sums);
  }

  __attribute__((noinline, flatten)) static void multiply_short_rows(const Product product) {
    const int end = lesser(product.rows, product.end_part * kPartRows);
    for (int i = 0; i < product.count; ++i) {
      const auto* input = reinterpret_cast<const float*>(product.inputs[i]);
      float* output = product.outputs[i];
      for (int row = product.first_part * kPartRows; row < end; row += kLanes) {
        store(output + row, short_rows(product.weights + row * product.row_bytes, product.row_bytes,
                                       input, product.columns));
      }
    }
  }

  static void multiply(const Product& product) {
    if (product.columns <= kShortRow && product.columns % kWidth == 0 && product.rows % kLanes == 0)
      return multiply_short_rows(product);
    for_each_tile<kTileInputs>(product.count, [&](int first_input, auto inputs) {
      for_each_row_tile<kRows>(product, product.count <= kTileInputs, [&](const RowTile& tile) {
        pass<inputs>(product, tile, first_input);
      });
    });
  }

 public:
  static constexpr ProductKernel kKernel{float_row_bytes, copy_floats,     no_scratch, multiply,
                                         kRows,           2 * kTileInputs, kBatchParts};
};

}  // namespace
}  // namespace edge0::kernels
