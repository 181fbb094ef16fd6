// Products with F32, F16 and BF16 weights. Each output is a WideSum over its columns, whatever the
// shape of the tile.
#pragma once

#include "kernels/row_tiles.h"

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
  // More rows make each load of an input go further, where there are registers for their sums.
  static constexpr int kRows = kSumParts == 1 ? 8 : 4;
  static constexpr int kTileInputs = 3;
  // So many columns of a tile stay in the nearest cache from one sweep to the next.
  static constexpr int kSweepColumns = 512;

  static EDGE0_INLINE F32 read(const std::byte* row, Stretch columns) {
    if (columns.count == kLanes) return F::read(row + columns.first * F::kBytes);
    std::byte padded[kLanes * F::kBytes] = {};
    std::memcpy(padded, row + columns.first * F::kBytes, columns.count * F::kBytes);
    return F::read(padded);
  }

  template <int kInputs>
  struct Operands {
    const std::byte* rows[kRows];
    const float* inputs[kInputs];

    // sum_of(r, t) is the vector that takes the products of a row and an input.
    template <class SumOf>
    EDGE0_INLINE void add(Stretch columns, SumOf sum_of) const {
      F32 x[kInputs];
      EDGE0_UNROLL
      for (int t = 0; t < kInputs; ++t) x[t] = columns.read(inputs[t]);
      EDGE0_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const F32 w = read(rows[r], columns);
        EDGE0_UNROLL
        for (int t = 0; t < kInputs; ++t) sum_of(r, t) = fma(w, x[t], sum_of(r, t));
      }
    }
  };

  // Adds to one part of each sum, for tiles whose whole sums would not fit in the registers.
  template <int kInputs>
  __attribute__((noinline, flatten)) static void sweep(const Operands<kInputs>& operands, int first,
                                                       int end, int part,
                                                       WideSum (&totals)[kRows][kInputs]) {
    F32 sums[kRows * kInputs];
    EDGE0_UNROLL
    for (int i = 0; i < kRows * kInputs; ++i)
      sums[i] = totals[i / kInputs][i % kInputs].parts[part];
    for (int column = first + part * kLanes; column < end; column += kSumLanes) {
      operands.add({column, kLanes}, [&](int r, int t) -> F32& { return sums[r * kInputs + t]; });
    }
    EDGE0_UNROLL
    for (int i = 0; i < kRows * kInputs; ++i)
      totals[i / kInputs][i % kInputs].parts[part] = sums[i];
  }

  template <int kInputs>
  __attribute__((noinline, flatten)) static void pass(const Product& product, const RowTile& tile,
                                                      int first_input) {
    Operands<kInputs> operands;
    // A short tile repeats its last row.
    for (int r = 0; r < kRows; ++r) {
      operands.rows[r] = tile.weights + lesser(r, tile.count - 1) * tile.stride;
    }
    for (int t = 0; t < kInputs; ++t) {
      operands.inputs[t] = reinterpret_cast<const float*>(product.inputs[first_input + t]);
    }
    WideSum totals[kRows][kInputs];
    int swept = 0;
    if constexpr (kRows * kInputs * kSumParts + kInputs >= kRegisters) {
      swept = product.columns / kSumLanes * kSumLanes;
      for (int first = 0; first < swept; first += kSweepColumns) {
        const int end = lesser(first + kSweepColumns, swept);
        for (int part = 0; part < kSumParts; ++part) sweep(operands, first, end, part, totals);
      }
    }
    for_each_summed_stretch(swept, product.columns, [&](Stretch columns, int part) {
      operands.add(columns, [&](int r, int t) -> F32& { return totals[r][t].parts[part]; });
    });
    EDGE0_UNROLL
    for (int t = 0; t < kInputs; ++t) {
      float* out = product.outputs[first_input + t] + tile.first;
      EDGE0_UNROLL
      for (int r = 0; r < kRows; ++r)
        out[lesser(r, tile.count - 1) * tile.step] = totals[r][t].total();
    }
  }

  static void multiply(const Product& product) {
    for_each_row_tile<kRows>(product, product.count <= kTileInputs, [&](const RowTile& tile) {
      for_each_tile<kTileInputs>(product.count, [&](int first_input, auto inputs) {
        pass<inputs>(product, tile, first_input);
      });
    });
  }

 public:
  static constexpr ProductKernel kKernel{float_row_bytes, copy_floats, no_scratch, multiply, kRows};
};

}  // namespace
}  // namespace edge0::kernels
