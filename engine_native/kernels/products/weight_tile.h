// The blocks of one tile of a product's quantized weights, however the matrix lies in memory.
#pragma once

#include "kernels/products/interleaved.h"
#include "kernels/products/row_tiles.h"

namespace edge0::kernels {
namespace {

// Four streams of weights that will soon be needed.
struct Coming {
  const std::byte* first;
  size_t stride;

  // Asks for one of kParts parts of kBytes in each stream. A burst would stall the arithmetic.
  template <size_t kBytes, CacheLevel kLevel, int kParts = 1>
  EDGE0_INLINE void ask(size_t offset, int part = 0) const {
    constexpr unsigned kLines = (kBytes + kCacheLine - 1) / kCacheLine * kPlanes;
    constexpr unsigned kShare = (kLines + kParts - 1) / kParts;
    EDGE0_UNROLL
    for (unsigned i = 0; i < kShare; ++i) {
      const unsigned line = part * kShare + i;
      if (line >= kLines) break;
      prefetch<1, kLevel>(first, offset + line % kPlanes * stride + line / kPlanes * kCacheLine);
    }
  }
};

template <class F>
class WeightTile {
  using Rows = typename F::Rows;
  // Rows that lie as in the file are interleaved on the way, in runs of this many blocks.
  static constexpr int kRun = 256 / F::kBlock;

 public:
  struct alignas(kCacheLine) Scratch {
    std::byte interleaved[kRun * kLanes * F::kBytes], padded[kLanes][kRun * F::kBytes];
  };

  // Such rows are also asked for, `ahead` bytes on.
  WeightTile(const Product& product, const RowTile& rows, size_t ahead, Scratch& scratch)
      : rows_(rows),
        is_ready_(product.interleaved && rows.count == kLanes),
        blocks_(product.columns / F::kBlock),
        first_(is_ready_
                   ? Rows::of_row({product.weights, product.row_bytes, product.rows}, rows.first)
                   : Rows::first_of(scratch.interleaved, kRun)),
        ahead_(ahead),
        scratch_(scratch) {}

  // For b = 0, 1, 2 and so on. It is valid until the next call with this scratch.
  EDGE0_INLINE Rows block(unsigned b) const {
    if (!is_ready_ && b % kRun == 0) interleave_run(b);
    return first_.after(is_ready_ ? b : b % kRun);
  }

  // Where this is the first of `count` neighbouring tiles: the next so many.
  Coming next(int count) const {
    if (is_ready_) return {first_.after(count * blocks_).words, first_.plane_bytes};
    const size_t bytes = count * kLanes * rows_.stride;
    return {rows_.weights + bytes, bytes / kPlanes};
  }

 private:
  EDGE0_INLINE void interleave_run(int first) const {
    const int count = lesser(kRun, blocks_ - first);
    const std::byte* from = rows_.weights + first * F::kBytes;
    if (rows_.count == kLanes) return Rows::fill(first_, count, from, rows_.stride, ahead_);
    // A short tile repeats its last row.
    EDGE0_KEEP_LOOP
    for (int row = 0; row < kLanes; ++row) {
      std::memcpy(scratch_.padded[row], from + lesser(row, rows_.count - 1) * rows_.stride,
                  count * F::kBytes);
    }
    Rows::fill(first_, count, scratch_.padded[0], sizeof scratch_.padded[0], 0);
  }

  RowTile rows_;
  bool is_ready_;
  int blocks_;
  Rows first_;
  size_t ahead_;
  Scratch& scratch_;
};

}  // namespace
}  // namespace edge0::kernels
