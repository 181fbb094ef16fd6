// Quantized rows in the order in which a kernel reads them: in tiles of kLanes rows.
//
// Each field of the file's block becomes kLanes fields side by side, one for each row of the tile.
// A field is a word, or the one or two bytes that a block has before or after its words.
//
// A core reads memory faster from several streams than from one. So the words are dealt out to four
// planes, and what is left of each block goes to a fifth. A plane holds its part of every block,
// tile after tile. The rows that fill no tile follow the planes, as the file has them.
#pragma once

#include "kernels/kernels.h"
#include "kernels/vector_math.h"

namespace edge0::kernels {
namespace {

constexpr int kPlanes = 4;

using LaneBytes = uint8_t __attribute__((vector_size(kLanes)));
using LaneShorts = uint16_t __attribute__((vector_size(kLanes * 2)));

// One block of a tile. In the file it has kBytes in each row, and its words begin at kLead.
template <int kBytes, int kLead>
class InterleavedRows {
  static constexpr int kTail = (kBytes - kLead) % 4, kEnd = kBytes - kTail;
  static constexpr int kDealt = (kEnd - kLead) / 16 * 16;

 public:
  // Its bytes in each of the four planes, and in the fifth.
  static constexpr size_t kPlaneStep = kDealt / kPlanes * kLanes;
  static constexpr size_t kRestStep = (kBytes - kDealt) * kLanes;

  const std::byte *words, *rest;  // its places in the first plane and in the fifth
  size_t plane_bytes;

  static EDGE0_INLINE InterleavedRows first_of(const std::byte* planes, size_t blocks) {
    return {planes, planes + kPlanes * blocks * kPlaneStep, blocks * kPlaneStep};
  }
  // The first block of the tile that has this row.
  static EDGE0_INLINE InterleavedRows of_row(const Matrix& matrix, int row) {
    const size_t blocks = matrix.row_bytes / kBytes;
    return first_of(matrix.data, matrix.rows / kLanes * blocks).after(row / kLanes * blocks);
  }
  EDGE0_INLINE InterleavedRows after(size_t blocks) const {
    return {words + blocks * kPlaneStep, rest + blocks * kRestStep, plane_bytes};
  }

  // An offset is that of a field in the file's block.
  EDGE0_INLINE I32 word(int offset) const { return load<I32>(place(offset)); }
  EDGE0_INLINE Words at(int offset) const {
    return {{word(offset), word(offset + 4), word(offset + 8), word(offset + 12)}};
  }
  EDGE0_INLINE F32 half(int offset) const { return load_halves(place(offset)); }
  EDGE0_INLINE I32 byte(int offset) const {
    return __builtin_convertvector(load<LaneBytes>(place(offset)), I32);
  }

  // Writes `count` blocks from rows that lie `stride` apart, and asks for their bytes `ahead` on.
  __attribute__((noinline, flatten)) static void fill(InterleavedRows to, int count,
                                                      const std::byte* from, size_t stride,
                                                      size_t ahead) {
    for (int b = 0; b < count; ++b) {
      const bool asks = b % greater<int>(1, kCacheLine / kBytes) == 0;
      to.after(b).fill_one(from + b * kBytes, stride, asks ? ahead : 0);
    }
  }

  static void interleave(const Matrix& matrix, int first_row, const std::byte* rows) {
    fill(of_row(matrix, first_row), matrix.row_bytes / kBytes, rows, matrix.row_bytes, 0);
  }

  static void restore_row(const Matrix& matrix, int index, std::byte* row) {
    InterleavedRows block = of_row(matrix, index);
    for (size_t at = 0; at < matrix.row_bytes; at += kBytes, block = block.after(1)) {
      const auto copy = [&](int offset, int size) {
        std::memcpy(row + at + offset, block.place(offset) + index % kLanes * size, size);
      };
      copy(0, kLead);
      for (int offset = kLead; offset < kEnd; offset += 4) copy(offset, 4);
      copy(kEnd, kTail);
    }
  }

 private:
  EDGE0_INLINE const std::byte* place(int offset) const {
    if (offset < kLead) return rest;
    if (offset >= kLead + kDealt) return rest + (offset - kDealt) * kLanes;
    const int index = (offset - kLead) / 4;
    return words + index % kPlanes * plane_bytes + index / kPlanes * sizeof(I32);
  }

  EDGE0_INLINE void fill_one(const std::byte* from, size_t stride, size_t ahead) const {
    constexpr int kSteps = (kEnd - kLead + 15) / 16;
    const auto put = [&](int offset, auto fields) {
      store(const_cast<std::byte*>(place(offset)), fields);
    };
    if constexpr (kLead > 0) {
      using Fields = std::conditional_t<kLead == 1, LaneBytes, LaneShorts>;
      put(0, __builtin_convertvector(load_transposed(from, stride)[0], Fields));
    }
    EDGE0_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      for (int row = step; ahead && row < kLanes; row += kSteps) {
        prefetch<kBytes>(from, ahead + row * stride);
      }
      const int offset = lesser(kLead + 16 * step, kEnd - 16);
      const Words sixteen = load_transposed(from + offset, stride);
      EDGE0_UNROLL
      for (int i = 0; i < 4; ++i) put(offset + 4 * i, sixteen[i]);
    }
    if constexpr (kTail > 0) {
      const I32 last = load_transposed(from + kBytes - 16, stride)[3];
      put(kEnd, __builtin_convertvector(last >> 16, LaneShorts));
    }
  }
};

}  // namespace
}  // namespace edge0::kernels
