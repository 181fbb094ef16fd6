// GGUF's quantized blocks, read kLanes rows at a time: a lane is a row, a word is four columns.
//
// A weight is  d * scales[group] * (quant - kOffset) - dmin * mins[min group].
// A format gives these factors in `head`, and calls visit(group, words) for each group in `groups`.
#pragma once

#include "kernels/products/interleaved.h"

namespace edge0::kernels {
namespace {

// Scales and mins are bytes, four groups to a word.
struct Head {
  F32 d, dmin;
  Words scales, mins;
};

// `width` bits from `shift` up, in each of a word's bytes.
EDGE0_INLINE I32 bits(I32 words, int shift, int width) {
  return I32(U32(words) >> shift & ((1u << width) - 1) * 0x01010101u);
}
// The same bits, moved up to `place`.
EDGE0_INLINE I32 bits_at(I32 words, int shift, int width, int place) {
  const U32 moved = shift > place ? U32(words) >> (shift - place) : U32(words) << (place - shift);
  return I32(moved & (((1u << width) - 1) << place) * 0x01010101u);
}
// In each word, the bytes of that word which the pattern's bytes name; 0x80 gives zero.
EDGE0_INLINE I32 pick_bytes(I32 words, uint32_t pattern) {
  return shuffle(words, I32(U32(lane_indexes() & 3) * 0x04040404 + pattern));
}
// The four bits of each word's nibble `i`, as bytes of all ones or all zeros.
EDGE0_INLINE I8 bits_as_masks(I32 words, int i) {
  const I8 own_bit = I8(U32{} + (0x08040201u << i % 2 * 4));
  return (I8(pick_bytes(words, i / 2 * 0x01010101)) & own_bit) == own_bit;
}
// Subtracts 32 from each byte of six bits.
EDGE0_INLINE I32 centred(I32 words) { return I32((U32(words) + 0x60606060) ^ 0x80808080); }
EDGE0_INLINE F32 high_halves(I32 words) { return low_halves(words >> 16); }

template <class Make>
EDGE0_INLINE Words four(Make make) {
  return {{make(0), make(1), make(2), make(3)}};
}

// A group of 32 columns.
struct EightWords {
  Words low, high;
  EDGE0_INLINE I32 operator[](int i) const { return i < 4 ? low[i] : high[i - 4]; }
};

EDGE0_INLINE Words nibbles(const Words& packed, int half) {
  return four([&](int i) { return bits(packed[i], 4 * half, 4); });
}

// A group is as many columns as can add up in 16 bits, or share a scale.
template <int Bytes, int Block, int Group, int Offset = 0, int MinGroup = 0, int Lead = Bytes % 4>
struct Format {
  using Rows = InterleavedRows<Bytes, Lead>;
  static constexpr int kBytes = Bytes, kBlock = Block, kGroup = Group, kOffset = Offset;
  static constexpr int kMinGroup = MinGroup;  // 0: no mins
  static constexpr int kGroups = Block / Group;
  static constexpr int kMinPairs = MinGroup ? (Block / MinGroup + 1) / 2 : 1;
  static constexpr bool kScaled = Block > 32;
  static constexpr int kScaleGroup = Group;
  static constexpr bool kSigned = false;
  static constexpr bool kSignedScales = kScaled && MinGroup == 0;

  // For the blocks of 32, which begin with d and, if they have one, the minimum to add.
  static EDGE0_INLINE Head head(Rows rows) {
    if constexpr (MinGroup == 0) return {rows.half(0), F32{}, {}, {}};
    return {low_halves(rows.word(0)), -high_halves(rows.word(0)), {}, {{splat(1)}}};
  }
};

struct Q8_0 : Format<34, 32, 32> {
  static constexpr bool kSigned = true;
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    visit(0, EightWords{rows.at(2), rows.at(18)});
  }
};

template <class Base>
struct FourBits : Base {
  template <class Visit>
  static EDGE0_INLINE void groups(typename Base::Rows rows, Visit visit) {
    const Words packed = rows.at(Base::kBytes - 16);
    visit(0, EightWords{nibbles(packed, 0), nibbles(packed, 1)});
  }
};
using Q4_0 = FourBits<Format<18, 32, 32, 8>>;
using Q4_1 = FourBits<Format<20, 32, 32, 0, 32>>;

// Sixteen columns of a block whose last 20 bytes are a bit, then a nibble, for each column.
template <class Rows>
EDGE0_INLINE Words five_bits(Rows rows, int block_bytes, int half) {
  const Words low = nibbles(rows.at(block_bytes - 16), half);
  const I32 fifth = rows.word(block_bytes - 20);
  return four(
      [&](int i) { return low[i] | (I32(bits_as_masks(fifth, 4 * half + i)) & 0x10101010); });
}

struct Q5_0 : Format<22, 32, 32, 16> {
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    visit(0, EightWords{five_bits(rows, kBytes, 0), five_bits(rows, kBytes, 1)});
  }
};

struct Q5_1 : Format<24, 32, 16, 0, 32> {
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    visit(0, five_bits(rows, kBytes, 0));
    visit(1, five_bits(rows, kBytes, 1));
  }
};

// For `shuffle` to pick from.
EDGE0_INLINE I32 in_each_sixteen(const int8_t (&table)[16]) {
  I32 repeated{};
  EDGE0_UNROLL
  for (int i = 0; i < kLanes; ++i) repeated[i] = load<int32_t>(table + i % 4 * 4);
  return repeated;
}

// Sixteen bytes, whose nibbles are indexes into sixteen levels.
EDGE0_INLINE EightWords look_up(const int8_t (&table)[16], const Words& packed) {
  const I32 levels = in_each_sixteen(table);
  const auto half = [&](int h) {
    return four([&](int i) { return shuffle(levels, bits(packed[i], 4 * h, 4)); });
  };
  return {half(0), half(1)};
}

// Four-bit floats, doubled to make them whole, and a power of two for each block.
struct MXFP4 : Format<17, 32, 32, 12> {
  static constexpr int8_t kLevels[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
  static EDGE0_INLINE Head head(Rows rows) {
    const I32 exponent = rows.byte(0);
    const I32 denormal = (exponent + 1) << 21, normal = I32(U32(exponent - 1) << 23);
    return {F32(exponent < 2 ? denormal : normal), F32{}, {}, {}};
  }
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    visit(0, look_up(kLevels, rows.at(1)));
  }
};

constexpr int8_t kNonLinearLevels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};

struct IQ4_NL : Format<18, 32, 32> {
  static constexpr bool kSigned = true;
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    visit(0, look_up(kNonLinearLevels, rows.at(2)));
  }
};

struct IQ4_XS : Format<136, 256, 32> {
  static constexpr bool kSigned = true;
  static EDGE0_INLINE Head head(Rows rows) {
    const Words words = rows.at(0);
    const auto scales = [&](int half) {
      U32 low = U32(words[1]) >> 16 * half & 0xffff, high = U32(words[0]) >> (16 + 8 * half) & 0xff;
      low = (low | low << 8) & 0x00ff00ff;
      high = (high | high << 12) & 0x000f000f;
      return centred(bits(I32(low | low << 4), 0, 4) | bits_at(I32(high | high << 6), 0, 2, 4));
    };
    return {low_halves(words[0]), F32{}, {{scales(0), scales(1)}}, {}};
  }
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    EDGE0_UNROLL
    for (int g = 0; g < 8; ++g) visit(g, look_up(kNonLinearLevels, rows.at(8 + 16 * g)));
  }
};

// Q2_K and Q3_K keep the low two bits of 128 columns in each 32 bytes.
template <class Rows, class Visit>
EDGE0_INLINE void for_each_two_bit_group(Rows rows, int offset, Visit visit) {
  EDGE0_UNROLL
  for (int quarter = 0; quarter < 4; ++quarter) {
    const Words packed = rows.at(offset + 16 * quarter);
    EDGE0_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      visit(quarter / 2 * 8 + pair * 2 + quarter % 2,
            four([&](int i) { return bits(packed[i], 2 * pair, 2); }));
    }
  }
}

struct Q2_K : Format<84, 256, 16, 0, 16> {
  static EDGE0_INLINE Head head(Rows rows) {
    const I32 last = rows.word(80);
    const Words packed = rows.at(0);
    return {low_halves(last), high_halves(last), nibbles(packed, 0), nibbles(packed, 1)};
  }
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    for_each_two_bit_group(rows, 16, visit);
  }
};

struct Q3_K : Format<110, 256, 16, 4, 0, /*Lead=*/0> {
  static EDGE0_INLINE Head head(Rows rows) {
    const Words words = rows.at(92);
    const Words scales = four([&](int i) {
      return centred(bits(words[1 + i % 2], i / 2 * 4, 4) | bits_at(words[3], 2 * i, 2, 4));
    });
    return {rows.half(108), F32{}, scales, {}};
  }
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    const Words third[2] = {rows.at(0), rows.at(16)};
    for_each_two_bit_group(rows, 32, [&](int g, const Words& low) {
      visit(g, four([&](int i) { return low[i] | bits(third[g % 2][i], g / 2, 1) << 2; }));
    });
  }
};

// Q4_K and Q5_K begin with d, dmin, and a six-bit scale and minimum for each 32 columns.
template <int Bytes, int Group>
struct SixBitFactors : Format<Bytes, 256, Group, 0, 32> {
  static constexpr int kScaleGroup = 32;
  static EDGE0_INLINE Head head(typename SixBitFactors::Rows rows) {
    const Words w = rows.at(0);
    return {low_halves(w[0]),
            high_halves(w[0]),
            {{bits(w[1], 0, 6), bits(w[3], 0, 4) | bits_at(w[1], 6, 2, 4)}},
            {{bits(w[2], 0, 6), bits(w[3], 4, 4) | bits_at(w[2], 6, 2, 4)}}};
  }
};

struct Q4_K : SixBitFactors<144, 32> {
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    EDGE0_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      const Words first = rows.at(16 + 32 * pair), second = rows.at(32 + 32 * pair);
      visit(2 * pair, EightWords{nibbles(first, 0), nibbles(second, 0)});
      visit(2 * pair + 1, EightWords{nibbles(first, 1), nibbles(second, 1)});
    }
  }
};

struct Q5_K : SixBitFactors<176, 16> {
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    EDGE0_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Words fifth = rows.at(16 + 16 * side);
      EDGE0_UNROLL
      for (int part = 0; part < 8; ++part) {
        const Words low = nibbles(rows.at(48 + part / 2 * 32 + 16 * side), part % 2);
        visit(2 * part + side, four([&](int i) { return low[i] | bits_at(fifth[i], part, 1, 4); }));
      }
    }
  }
};

struct Q6_K : Format<210, 256, 16, 32, 0, /*Lead=*/0> {
  static EDGE0_INLINE Head head(Rows rows) { return {rows.half(208), F32{}, rows.at(192), {}}; }
  template <class Visit>
  static EDGE0_INLINE void groups(Rows rows, Visit visit) {
    EDGE0_UNROLL
    for (int quarter = 0; quarter < 4; ++quarter) {
      const int half = quarter / 2, side = quarter % 2;
      const Words high = rows.at(128 + 16 * quarter);
      EDGE0_UNROLL
      for (int odd = 0; odd < 2; ++odd) {
        const Words packed = rows.at(64 * half + 32 * odd + 16 * side);
        EDGE0_UNROLL
        for (int part = odd; part < 4; part += 2) {
          visit(8 * half + 2 * part + side, four([&](int i) {
                  return bits(packed[i], part / 2 * 4, 4) | bits_at(high[i], 2 * part, 2, 4);
                }));
        }
      }
    }
  }
};

}  // namespace
}  // namespace edge0::kernels
