// Products with quantized weights. The blocks of a row are added in order on every path.
#pragma once

#include "kernels/products/blocks.h"
#include "kernels/products/weight_tile.h"

namespace edge0::kernels {
namespace {

template <class F, class Unpacked>
class BlockProduct {
  using Math = BlockMath<F>;
  using Input = typename Math::Input;
  using Rows = typename F::Rows;
  using Tile = WeightTile<F>;

  // Up to this many inputs take the weights as they lie, in one pass. For more, they are unpacked.
  static constexpr int kPackedInputs = F::kGroups > 8 ? 4 : 6;
  static constexpr int kTiles = Unpacked::kTiles;
  // How many bytes ahead that pass asks for weights: in the four planes, in the fifth, and in a row
  // as the file has it.
  static constexpr size_t kPlaneAhead = Rows::kPlaneStep + 1536, kRestAhead = 256;
  static constexpr size_t kRowAhead = kLanes == 16 ? 256 : 384;

  template <int kInputs, class Block, class WithGroup>
  static EDGE0_INLINE void add_block(const Block& block, const Input* const* inputs, int b,
                                     F32 (&totals)[kInputs][Block::kTiles], WithGroup with_group) {
    I32 sums[kInputs][Block::kTiles] = {};
    block.sum(inputs, b, sums, with_group);
    for_each_cell<kInputs, Block::kTiles>([&](int t, int v) {
      totals[t][v] = Math::add_to_total(totals[t][v], sums[t][v], block.heads[v], inputs[t][b]);
    });
  }

  template <int kInputs>
  __attribute__((noinline, flatten)) static void pass_packed(const Product& product,
                                                             const RowTile& rows) {
    constexpr int kBlocksInALine = greater<int>(1, kCacheLine / Rows::kPlaneStep);
    const auto* inputs = reinterpret_cast<const Input* const*>(product.inputs);
    typename Tile::Scratch scratch;
    const Tile tile(product, rows, kRowAhead, scratch);
    F32 totals[kInputs][1] = {};
    for (int b = 0; b < product.columns / F::kBlock; ++b) {
      const Rows block = tile.block(b);
      add_block(PackedBlock<F>{block}, inputs, b, totals, [&](int g) {
        if (b % kBlocksInALine != 0) return;
        const Coming planes{block.words, block.plane_bytes};
        planes.ask<Rows::kPlaneStep, kFirstLevel, F::kGroups>(kPlaneAhead, g);
        if (g == 0) prefetch<Rows::kRestStep>(block.rest, kRestAhead);
      });
    }
    EDGE0_UNROLL
    for (int t = 0; t < kInputs; ++t) rows.write(product.outputs[t], totals[t][0]);
  }

  __attribute__((noinline, flatten)) static void unpack(const Tile tile, int count,
                                                        Unpacked* blocks, int v) {
    for (int b = 0; b < count; ++b) blocks[b].set(v, tile.block(b));
  }

  // The first two passes each ask for half of the `next` tiles.
  template <int kInputs>
  __attribute__((noinline, flatten)) static void pass_unpacked(const Product& product,
                                                               const Unpacked* blocks,
                                                               const RowTile* rows, int first_input,
                                                               Coming next) {
    constexpr size_t kPace = (kTiles * kLanes * F::kBytes - 1) / (2 * kPlanes * F::kGroups) + 1;
    const int count = product.columns / F::kBlock, pass = first_input / Unpacked::kInputs;
    size_t asked = pass * count * F::kGroups * kPace;
    const Input* inputs[kInputs];
    for (int t = 0; t < kInputs; ++t) {
      inputs[t] = reinterpret_cast<const Input*>(product.inputs[first_input + t]);
    }
    F32 totals[kInputs][kTiles] = {};
    for (int b = 0; b < count; ++b) {
      add_block(blocks[b], inputs, b, totals, [&](int) {
        if (pass >= 2) return;
        next.ask<kPace, kSecondLevel>(asked);
        asked += kPace;
      });
    }
    for_each_cell<kInputs, kTiles>(
        [&](int t, int v) { rows[v].write(product.outputs[first_input + t], totals[t][v]); });
  }

  static void multiply_many(const Product& product) {
    auto* unpacked = reinterpret_cast<Unpacked*>(product.scratch);
    typename Tile::Scratch scratch;
    const int end = lesser(product.rows, product.end_part * kPartRows);
    for (int first = product.first_part * kPartRows; first < end; first += kTiles * kLanes) {
      RowTile rows[kTiles];
      for (int v = 0; v < kTiles; ++v) {
        const int row = first + v * kLanes;
        rows[v] =
            neighbouring_rows<kLanes>(product, row < end ? row : first);  // or the first again
        unpack({product, rows[v], 0, scratch}, product.columns / F::kBlock, unpacked, v);
      }
      const Coming next = Tile(product, rows[0], 0, scratch).next(kTiles);
      for_each_tile<Unpacked::kInputs>(product.count, [&](int first_input, auto size) {
        pass_unpacked<size>(product, unpacked, rows, first_input, next);
      });
    }
  }

  static void multiply(const Product& product) {
    if (product.count > kPackedInputs) return multiply_many(product);
    for_each_row_tile<kLanes>(product, /*spread=*/!product.interleaved, [&](const RowTile& rows) {
      visit_tile<kPackedInputs>(0, product.count,
                                [&](int, auto size) { pass_packed<size>(product, rows); });
    });
  }

  static size_t scratch_bytes(int columns) { return columns / F::kBlock * sizeof(Unpacked); }

 public:
  static constexpr ProductKernel kKernel{Input::row_bytes,  Input::encode,    scratch_bytes,
                                         multiply,          kLanes,           Unpacked::kInputs,
                                         /*batch_parts=*/4, Rows::interleave, Rows::restore_row};
};

template <class F>
using QuantizedProduct = BlockProduct<F, UnpackedBlock<F>>;

}  // namespace
}  // namespace edge0::kernels
