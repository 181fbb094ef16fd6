// The IQ1, IQ2 and IQ3 formats, whose weights are entries of GGML's grids. Scalar code looks a
// block up for each row, and vectors take over from there.
#pragma once

#define GGML_COMMON_DECL_CPP
#define GGML_COMMON_IMPL_CPP
#include <ggml-common.h>

#include "kernels/formats.h"

namespace edge0::kernels {
namespace {

// Eight weights: a byte each, and a bit each that negates it.
struct Eight {
  uint64_t bytes;
  uint8_t signs;
};

// A Grid has a Block, and gives its d(block) as a half, which counts kUnit; scale(block, group),
// which stands for 2 * scale + 1; and eight(block, index).
template <class Grid>
struct GridFormat : Format<sizeof(typename Grid::Block), 256, Grid::kGroup> {
  static constexpr bool kSigned = true;
  static constexpr int kPackedInputs = 1;
  static constexpr bool kSumsByRow = true;

  static EDGE0_INLINE const auto& block_of(Rows rows, int row) {
    return *reinterpret_cast<const typename Grid::Block*>(rows.block + row * rows.stride);
  }

  static EDGE0_INLINE Head head(Rows rows) {
    uint16_t halves[kLanes];
    uint8_t scales[kLanes][16] = {};
    EDGE0_KEEP_LOOP
    for (int row = 0; row < kLanes; ++row) {
      halves[row] = Grid::d(block_of(rows, row));
      EDGE0_UNROLL
      for (int g = 0; g < 256 / Grid::kGroup; ++g)
        scales[row][g] = Grid::scale(block_of(rows, row), g);
    }
    const Words steps = load_transposed(reinterpret_cast<std::byte*>(scales), 16);
    return {load_halves(halves) * Grid::kUnit,
            F32{},
            four([&](int i) { return 2 * steps[i] + 0x01010101; }),
            {}};
  }

  // A block's scaled sums for one input. With nothing to share a transposition, lanes are columns.
  static EDGE0_INLINE I32 sums_by_row(Rows rows, const int8_t* input) {
    using U64 = uint64_t __attribute__((vector_size(sizeof(I32))));
    constexpr int kColumns = sizeof(I32);
    const I32 lanes = lane_indexes();
    const I8 own_bit = I8(0x08040201u << U32(lanes % 2 * 4));
    int32_t sums[kLanes];
    EDGE0_KEEP_LOOP
    for (int row = 0; row < kLanes; ++row) {
      const auto& block = block_of(rows, row);
      I32 total{};
      EDGE0_UNROLL
      for (int first = 0; first < 256; first += kColumns) {
        U64 bytes{};
        uint64_t signs = 0;
        EDGE0_UNROLL
        for (int i = 0; i < kColumns / 8; ++i) {
          const Eight eight = Grid::eight(block, first / 8 + i);
          bytes[i] = eight.bytes;
          signs |= uint64_t{eight.signs} << 8 * i;
        }
        // As pair_products takes it: a wide sum fills only the low half of its lane.
        const auto scale_at = [&](int column) {
          const int scale = 2 * Grid::scale(block, column / Grid::kGroup) + 1;
          return splat(kWideSums || !Grid::kMagnitudes ? scale : scale * 0x10001);
        };
        I32 scales = scale_at(first);
        EDGE0_UNROLL
        for (int at = Grid::kGroup; at < kColumns; at += Grid::kGroup) {
          scales = lanes * 4 < at ? scales : scale_at(first + at);
        }
        const I8 negate =
            (I8(shuffle(I32(U64{} + signs), lanes / 2 * 0x01010101)) & own_bit) == own_bit;
        const I32 x = load<I32>(input + first);
        if constexpr (Grid::kMagnitudes) {
          const I32 signed_x = I32((I8(x) ^ negate) - negate);
          total = add_pair_products(total, add_products(I32{}, I32(bytes), signed_x), scales);
        } else {
          I32 products = add_signed_products(I32{}, I32(bytes), x);
          if (kSignedBias != 0) products -= add_signed_products(I32{}, I32{}, x);
          total = add_pair_products(total, products, scales);
        }
      }
      sums[row] = sum_lanes(total);
    }
    return load<I32>(sums);
  }

  struct Expanded {
    uint64_t bytes[32];
    uint8_t signs[32];
  };

  __attribute__((noinline)) static void expand(Rows rows, Expanded* __restrict expanded) {
    EDGE0_KEEP_LOOP
    for (int row = 0; row < kLanes; ++row) {
      EDGE0_UNROLL
      for (int i = 0; i < 32; ++i) {
        const Eight eight = Grid::eight(block_of(rows, row), i);
        expanded[row].bytes[i] = eight.bytes;
        expanded[row].signs[i] = eight.signs;
      }
    }
  }

  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    Expanded expanded[kLanes];
    expand(rows, expanded);
    const Rows plain{reinterpret_cast<std::byte*>(expanded), sizeof(Expanded)};
    const EightWords signs{plain.at(256), plain.at(272)};
    EDGE0_KEEP_LOOP
    for (int part = 0; part < 8; ++part) {
      const auto sixteen = [&](int half) {
        const Words bytes = plain.at(32 * part + 16 * half);
        return four([&](int i) {
          const I8 negate = bits_as_masks(signs[part], 4 * half + i);
          return I32((I8(bytes[i]) ^ negate) - negate);
        });
      };
      if constexpr (Grid::kGroup == 32) {
        visit(part, EightWords{sixteen(0), sixteen(1)});
      } else {
        visit(2 * part, sixteen(0));
        visit(2 * part + 1, sixteen(1));
      }
    }
  }
};

template <class BlockType, int Group, int Divisor, bool Magnitudes = true>
struct BasicGrid {
  using Block = BlockType;
  static constexpr int kGroup = Group;
  // Its bytes are 0 to 63, and have signs beside them. Otherwise they are -9 to 9, and have none.
  static constexpr bool kMagnitudes = Magnitudes;
  static constexpr float kUnit = 1.0f / Divisor;
  static EDGE0_INLINE uint16_t d(const Block& block) { return block.d; }
};

EDGE0_INLINE int nibble(const uint8_t* packed, int i) { return packed[i / 2] >> i % 2 * 4 & 0xf; }
// A word holds seven signs for each of four Eights, and a scale. The eighth sign is their parity.
EDGE0_INLINE uint8_t seven_signs(const void* word, int i) {
  return ksigns_iq2xs[load<uint32_t>(word) >> i % 4 * 7 & 127];
}

struct IQ2_XXS : BasicGrid<block_iq2_xxs, 32, 8> {
  static EDGE0_INLINE int scale(const Block& block, int g) { return block.qs[4 * g + 3] >> 12; }
  static EDGE0_INLINE Eight eight(const Block& block, int i) {
    const auto* group = reinterpret_cast<const uint8_t*>(block.qs) + i / 4 * 8;
    return {iq2xxs_grid[group[i % 4]], seven_signs(group + 4, i)};
  }
};

struct IQ2_XS : BasicGrid<block_iq2_xs, 16, 8> {
  static EDGE0_INLINE int scale(const Block& block, int g) { return nibble(block.scales, g); }
  static EDGE0_INLINE Eight eight(const Block& block, int i) {
    return {iq2xs_grid[block.qs[i] & 511], ksigns_iq2xs[block.qs[i] >> 9]};
  }
};

struct IQ2_S : BasicGrid<block_iq2_s, 16, 8> {
  static EDGE0_INLINE int scale(const Block& block, int g) { return nibble(block.scales, g); }
  static EDGE0_INLINE Eight eight(const Block& block, int i) {
    return {iq2s_grid[block.qs[i] | (block.qh[i / 4] >> i % 4 * 2 & 3) << 8], block.qs[32 + i]};
  }
};

struct IQ3_XXS : BasicGrid<block_iq3_xxs, 32, 4> {
  static EDGE0_INLINE int scale(const Block& block, int g) { return block.qs[67 + 4 * g] >> 4; }
  static EDGE0_INLINE Eight eight(const Block& block, int i) {
    const auto entry = [&](int at) -> uint64_t { return iq3xxs_grid[block.qs[at]]; };
    return {entry(2 * i) | entry(2 * i + 1) << 32, seven_signs(block.qs + 64 + i / 4 * 4, i)};
  }
};

struct IQ3_S : BasicGrid<block_iq3_s, 32, 1> {
  static EDGE0_INLINE int scale(const Block& block, int g) { return nibble(block.scales, g); }
  static EDGE0_INLINE Eight eight(const Block& block, int i) {
    const auto entry = [&](int at) -> uint64_t {
      return iq3s_grid[block.qs[at] | (block.qh[at / 8] >> at % 8 & 1) << 8];
    };
    return {entry(2 * i) | entry(2 * i + 1) << 32, block.signs[i]};
  }
};

// An IQ1 weight is -1, 0 or 1, plus or minus an eighth. In eighths, it is a byte.
EDGE0_INLINE Eight in_eighths(int index, bool minus) {
  constexpr uint64_t kEachByte = 0x0101010101010101, kTop = 0x80 * kEachByte;
  const uint64_t plus = (iq1s_grid[index] & 0x1f * kEachByte) << 3 | kEachByte;
  return {((plus ^ kTop) - minus * 2 * kEachByte) ^ kTop, 0};
}

struct IQ1_S : BasicGrid<block_iq1_s, 32, 8, false> {
  static EDGE0_INLINE int scale(const Block& block, int g) { return block.qh[g] >> 12 & 7; }
  static EDGE0_INLINE Eight eight(const Block& block, int i) {
    const int high = block.qh[i / 4];
    return in_eighths(block.qs[i] | (high >> i % 4 * 3 & 7) << 8, high >> 15);
  }
};

// Each 16 bits of its scales hold four of them, and a quarter of d.
struct IQ1_M : BasicGrid<block_iq1_m, 16, 8, false> {
  static EDGE0_INLINE uint16_t d(const Block& block) {
    const uint64_t tops = load<uint64_t>(block.scales) >> 12 & 0x000f000f000f000f;
    return tops | tops >> 12 | tops >> 24 | tops >> 36;
  }
  static EDGE0_INLINE int scale(const Block& block, int g) {
    return load<uint64_t>(block.scales) >> (g / 4 * 16 + g % 4 * 3) & 7;
  }
  static EDGE0_INLINE Eight eight(const Block& block, int i) {
    const int high = nibble(block.qh, i);
    return in_eighths(block.qs[i] | (high & 7) << 8, high >> 3);
  }
};

}  // namespace
}  // namespace edge0::kernels
