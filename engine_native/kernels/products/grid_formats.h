// The IQ1, IQ2 and IQ3 formats, whose weights are entries of a grid.
#pragma once

#include "kernels/products/formats.h"
#include "kernels/products/grids.h"

namespace edge0::kernels {
namespace {

// `width` bits from `shift` up, in each word.
EDGE0_INLINE I32 field(I32 words, int shift, int width) {
  return I32(U32(words) >> shift & ((1u << width) - 1));
}
// Field `i` of those that follow each other from `offset` on.
template <class Rows>
EDGE0_INLINE I32 nth_field(Rows rows, int offset, int i, int width) {
  return field(rows.word(offset + i * width / 32 * 4), i * width % 32, width);
}

// Four weights, with the signs in nibble `i` of `signs`.
EDGE0_INLINE I32 with_signs(I32 magnitudes, I32 signs, int i) {
  const I8 negate = bits_as_masks(signs, i);
  return I32((I8(magnitudes) ^ negate) - negate);
}

// Each byte has seven signs, and gets the eighth, which is their parity.
EDGE0_INLINE I32 with_parity(I32 sevens) {
  static constexpr int8_t kOdd[16] = {0,    -128, -128, 0,    -128, 0,    0,    -128,
                                      -128, 0,    0,    -128, 0,    -128, -128, 0};
  return sevens | shuffle(in_each_sixteen(kOdd), bits(sevens ^ sevens >> 4, 0, 4));
}
// The same for four sevens that lie side by side.
EDGE0_INLINE I32 spread_signs(I32 words) {
  const U32 pairs = (U32(words) & 0x3fff) | (U32(words) << 2 & 0x3fff0000);
  return with_parity(I32((pairs & 0x007f007f) | (pairs << 1 & 0x7f007f00)));
}

// Two at a time in scalar registers, which is faster than x86's gathering instructions.
EDGE0_INLINE void replace_with_entries(I32* indexes, int count, const uint32_t* table) {
  auto* pairs = reinterpret_cast<std::byte*>(indexes);
  for (int i = 0; i < count * kLanes / 2; i += 8) {
    EDGE0_UNROLL
    for (int j = i; j < i + 8; ++j) {
      const uint64_t two = load<uint64_t>(pairs + 8 * j);
      uint64_t entries = table[static_cast<uint32_t>(two)] | uint64_t{table[two >> 32]} << 32;
      asm("" : "+r"(entries));
      store(pairs + 8 * j, entries);
    }
  }
}

template <class Make>
EDGE0_INLINE EightWords eight(Make make) {
  return {four(make), four([&](int i) { return make(4 + i); })};
}

// A Grid gives d(rows), which counts 1 / kDivisor; scale(rows, g), which stands for 2 * scale + 1;
// the index(rows, i) of a block's entries in kEntries; and the signs(rows, part) of 32 columns.
template <class Grid, int Bytes, int Group, int kDivisor, int kEntryColumns = 8>
struct GridFormat : Format<Bytes, 256, Group> {
  using Rows = typename Format<Bytes, 256, Group>::Rows;
  static constexpr bool kSigned = true;
  static constexpr int8_t kLevels[16] = {8, 25, 43};

  static EDGE0_INLINE F32 d(Rows rows) { return rows.half(0); }

  static EDGE0_INLINE Head head(Rows rows) {
    Words scales{};
    EDGE0_UNROLL
    for (int g = 0; g < 256 / Group; ++g) {
      scales.at[g / 4] |= (2 * Grid::scale(rows, g) + 1) << g % 4 * 8;
    }
    return {Grid::d(rows) * (1.0f / kDivisor), F32{}, scales, {}};
  }

  // Four weights of an entry that has eight.
  static EDGE0_INLINE I32 levels(I32 entry, int half) {
    return shuffle(in_each_sixteen(Grid::kLevels), bits(entry, 4 * half, 4));
  }

  static EDGE0_INLINE EightWords words(const I32* entries, I32 signs) {
    return eight([&](int i) {
      return with_signs(kEntryColumns == 4 ? entries[i] : levels(entries[i / 2], i % 2), signs, i);
    });
  }

  static constexpr int kPartEntries = 32 / kEntryColumns;
  struct Expanded {
    I32 entries[8 * kPartEntries], signs[8];
  };

  __attribute__((noinline, flatten)) static void expand(Rows rows, Expanded& expanded) {
    EDGE0_UNROLL
    for (int part = 0; part < 8; ++part) {
      expanded.signs[part] = Grid::signs(rows, part);
      EDGE0_UNROLL
      for (int i = part * kPartEntries; i < (part + 1) * kPartEntries; ++i) {
        expanded.entries[i] = Grid::index(rows, i);
      }
    }
    replace_with_entries(expanded.entries, 8 * kPartEntries, Grid::kEntries);
  }

  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    Expanded expanded;
    expand(rows, expanded);
    EDGE0_KEEP_LOOP
    for (int part = 0; part < 8; ++part) {
      const EightWords words =
          Grid::words(expanded.entries + part * kPartEntries, expanded.signs[part]);
      if constexpr (Group == 32) {
        visit(part, words);
      } else {
        visit(2 * part, words.low);
        visit(2 * part + 1, words.high);
      }
    }
  }
};

// For each 32 columns: four indexes, then four sevens of signs and the scale.
struct IQ2_XXS : GridFormat<IQ2_XXS, 66, 32, 8> {
  static constexpr const uint32_t* kEntries = kGrids.iq2_xxs;
  static EDGE0_INLINE I32 scale(Rows rows, int g) { return field(rows.word(6 + 8 * g), 28, 4); }
  static EDGE0_INLINE I32 index(Rows rows, int i) {
    return nth_field(rows, 2 + i / 4 * 8, i % 4, 8);
  }
  static EDGE0_INLINE I32 signs(Rows rows, int part) {
    return spread_signs(rows.word(6 + 8 * part));
  }
};

// For each 8 columns, nine bits of index and seven signs. Then the scales.
struct IQ2_XS : GridFormat<IQ2_XS, 74, 16, 8> {
  static constexpr const uint32_t* kEntries = kGrids.iq2_xs;
  static EDGE0_INLINE I32 scale(Rows rows, int g) { return nth_field(rows, 66, g, 4); }
  static EDGE0_INLINE I32 index(Rows rows, int i) { return nth_field(rows, 2, i, 16) & 511; }
  static EDGE0_INLINE I32 signs(Rows rows, int part) {
    const I32 high_bytes = pick_bytes(rows.word(2 + 8 * part), 0x80800301) |
                           pick_bytes(rows.word(6 + 8 * part), 0x03018080);
    return with_parity(bits(high_bytes, 1, 7));
  }
};

// The indexes' low bytes, the signs, two more bits of each index, and the scales.
struct IQ2_S : GridFormat<IQ2_S, 82, 16, 8> {
  static constexpr const uint32_t* kEntries = kGrids.iq2_s;
  static EDGE0_INLINE I32 scale(Rows rows, int g) { return nth_field(rows, 74, g, 4); }
  static EDGE0_INLINE I32 index(Rows rows, int i) {
    return nth_field(rows, 2, i, 8) | nth_field(rows, 66, i, 2) << 8;
  }
  static EDGE0_INLINE I32 signs(Rows rows, int part) { return rows.word(34 + 4 * part); }
};

// The indexes, then for each 32 columns four sevens of signs and the scale.
struct IQ3_XXS : GridFormat<IQ3_XXS, 98, 32, 4, /*kEntryColumns=*/4> {
  static constexpr const uint32_t* kEntries = kGrids.iq3_xxs;
  static EDGE0_INLINE I32 scale(Rows rows, int g) { return field(rows.word(66 + 4 * g), 28, 4); }
  static EDGE0_INLINE I32 index(Rows rows, int i) { return nth_field(rows, 2, i, 8); }
  static EDGE0_INLINE I32 signs(Rows rows, int part) {
    return spread_signs(rows.word(66 + 4 * part));
  }
};

// The indexes' low bytes, one more bit of each, the signs, and the scales.
struct IQ3_S : GridFormat<IQ3_S, 110, 32, 1, /*kEntryColumns=*/4> {
  static constexpr const uint32_t* kEntries = kGrids.iq3_s;
  static EDGE0_INLINE I32 scale(Rows rows, int g) { return nth_field(rows, 106, g, 4); }
  static EDGE0_INLINE I32 index(Rows rows, int i) {
    return nth_field(rows, 2, i, 8) | nth_field(rows, 66, i, 1) << 8;
  }
  static EDGE0_INLINE I32 signs(Rows rows, int part) { return rows.word(74 + 4 * part); }
};

// An IQ1 weight is -1, 0 or 1, plus or minus an eighth. Each entry has a byte of signs, whose
// highest bit gives that of the eighth.
template <class Grid, int Bytes, int Group>
struct IQ1 : GridFormat<Grid, Bytes, Group, 8> {
  static constexpr const uint32_t* kEntries = kGrids.iq1;
  static constexpr int8_t kLevels[16] = {-7, 1, 9, 0, -9, -1, 7};

  static EDGE0_INLINE EightWords words(const I32* entries, I32 signs) {
    return eight([&](int i) {
      const I32 is_minus = I32(U32(signs) << (24 - i / 2 * 8)) >> 31;
      return IQ1::levels(entries[i / 2] | (is_minus & 0x44444444), i % 2);
    });
  }
};

// The indexes' low bytes. Then for each 32 columns: three more bits of each, the scale, the sign.
struct IQ1_S : IQ1<IQ1_S, 50, 32> {
  static EDGE0_INLINE I32 rest(Rows rows, int part) { return nth_field(rows, 34, part, 16); }
  static EDGE0_INLINE I32 scale(Rows rows, int g) { return field(rest(rows, g), 12, 3); }
  static EDGE0_INLINE I32 index(Rows rows, int i) {
    return nth_field(rows, 2, i, 8) | field(rest(rows, i / 4), i % 4 * 3, 3) << 8;
  }
  static EDGE0_INLINE I32 signs(Rows rows, int part) { return -(rest(rows, part) >> 15); }
};

// The indexes' low bytes, and a nibble for each with three more bits and the sign. Then four times
// 16 bits, each with four scales and a quarter of d.
struct IQ1_M : IQ1<IQ1_M, 56, 16> {
  static EDGE0_INLINE F32 d(Rows rows) {
    const auto quarter = [&](int i) { return nth_field(rows, 48, 4 * i + 3, 4) << 4 * i; };
    return low_halves(quarter(0) | quarter(1) | quarter(2) | quarter(3));
  }
  static EDGE0_INLINE I32 scale(Rows rows, int g) {
    return field(nth_field(rows, 48, g / 4, 16), g % 4 * 3, 3);
  }
  static EDGE0_INLINE I32 index(Rows rows, int i) {
    return nth_field(rows, 0, i, 8) | (nth_field(rows, 32, i, 4) & 7) << 8;
  }
  static EDGE0_INLINE I32 signs(Rows rows, int part) {
    const I32 four_nibbles = nth_field(rows, 32, part, 16);
    return pick_bytes(four_nibbles << 4, 0x80018000) | pick_bytes(four_nibbles, 0x01800080);
  }
};

}  // namespace
}  // namespace edge0::kernels
