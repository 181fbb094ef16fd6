// Products of many inputs with the formats that have scaled groups, on AMX.
//
// A quant times its group's scale takes 16 bits. Its low and its high byte go into a tile each, so
// a block's sum is the same exact integer as in QuantizedProduct, and so are the bits that follow.
#pragma once

#include "kernels/products/quantized_product.h"
#include "kernels/simd/amx.h"

namespace edge0::kernels {
namespace {

template <class F>
class AmxProduct {
  using Math = BlockMath<F>;
  using Input = typename Math::Input;
  using StoredFactors = typename Math::StoredFactors;
  using Rows = typename F::Rows;
  using Tile = WeightTile<F>;
  static constexpr ProductKernel kPlain = QuantizedProduct<F>::kKernel;

  // Fewer inputs do not repay splitting the weights.
  static constexpr int kLeastInputs = 7;
  static constexpr int kSteps = F::kBlock / kTileRowBytes;
  // A batch is the inputs that go through the registers together, in one tile or two.
  static constexpr int kBatch = 2 * kTileRows;
  // A panel is the row tiles that share one gathering of the inputs.
  static constexpr int kPanelTiles = 8;
  static_assert(kPartRows == kLanes);

  enum Register { kLowSums0, kHighSums0, kLowSums1, kHighSums1, kInputs0, kInputs1, kLow, kHigh };

  // One block of all inputs, and of kLanes rows of weights.
  struct Workspace {
    TileMemory quants[kMostInputs / kTileRows][kSteps];
    TileMemory low[kSteps], high[kSteps];
    TileMemory low_sums[2], high_sums[2];
    struct {
      float scale;
      decltype(Input::sums) sums;
    } factors[kMostInputs];
    // Kept here, as threads that add to neighbouring outputs take each other's cache lines.
    F32 totals[kPanelTiles][kMostInputs];
    typename Tile::Scratch for_tile;
  };

  // Going block by block hides the order of short rows from the processor. So the next panel is
  // asked for as it lies in memory, at the pace at which this one is read.
  static constexpr size_t kShortRowBytes = 2048;
  struct NextPanel {
    static constexpr size_t kTileBytes = kLanes * F::kBytes / kPlanes;  // of each stream
    Coming streams;
    bool wanted;
    size_t asked = 0;
  };

  static void gather_inputs(const Product& product, int b, Workspace& work) {
    for (int t = 0; t < product.count; ++t) {
      const Input& input = reinterpret_cast<const Input*>(product.inputs[t])[b];
      EDGE0_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        work.quants[t / kTileRows][step][t % kTileRows] =
            load<I32>(input.quants + step * kTileRowBytes);
      }
      work.factors[t].scale = input.scale;
      std::memcpy(work.factors[t].sums, input.sums, sizeof input.sums);
      prefetch<sizeof(Input), kSecondLevel>(&input, sizeof(Input));
    }
  }

  static EDGE0_INLINE void split_word(I32 word, I32 scale, I32& low, I32& high) {
    constexpr __mmask64 kOddBytes = 0xaaaaaaaaaaaaaaaa;
    const I32 quants = F::kSigned ? I32(U32(word) ^ 0x80808080) : word;
    const I16 offset = I16(pick_bytes(scale, 0x01000100)) * short{Math::kOffset};
    const auto scaled = [&](uint32_t scale_places) {
      const __m512i factors = __m512i(pick_bytes(scale, scale_places));
      return __m512i(I16(_mm512_maddubs_epi16(__m512i(quants), factors)) - offset);
    };
    const __m512i even = scaled(0x80008000), odd = scaled(0x00800080);
    const __m512i neighbours = __m512i(lane_indexes() % 4 * 0x04040404 + 0x02030001);
    low = I32(_mm512_mask_shuffle_epi8(even, kOddBytes, odd, neighbours));
    high = I32(_mm512_mask_shuffle_epi8(odd, ~kOddBytes, even, neighbours));
  }

  __attribute__((noinline, flatten)) static void split_weights(Rows rows, NextPanel next,
                                                               StoredFactors& stored,
                                                               Workspace& work) {
    const typename Math::Factors head{F::head(rows)};
    stored.set_all_but_scales(head);
    const Coming planes{rows.words, rows.plane_bytes};
    F::groups(rows, [&](int g, const auto& words) {
      planes.ask<Rows::kPlaneStep, kSecondLevel, F::kGroups>(Rows::kPlaneStep, g);
      if (next.wanted) {
        next.streams.template ask<NextPanel::kTileBytes, kSecondLevel, F::kGroups>(next.asked, g);
      }
      const I32 scale = head.scale(g);
      EDGE0_UNROLL
      for (int i = 0; i < Math::kWords; ++i) {
        const int step = (g * Math::kWords + i) / kTileRows,
                  row = (g * Math::kWords + i) % kTileRows;
        split_word(words[i], scale, work.low[step][row], work.high[step][row]);
      }
    });
  }

  static EDGE0_INLINE void multiply_step(const Workspace& work, int first, int step,
                                         bool two_tiles) {
    load_tile<kInputs0>(work.quants[first / kTileRows][step]);
    load_tile<kLow>(work.low[step]);
    add_tile_products<kLowSums0, kInputs0, kLow>();
    load_tile<kHigh>(work.high[step]);
    add_signed_tile_products<kHighSums0, kInputs0, kHigh>();
    if (!two_tiles) return;
    load_tile<kInputs1>(work.quants[first / kTileRows + 1][step]);
    add_tile_products<kLowSums1, kInputs1, kLow>();
    add_signed_tile_products<kHighSums1, kInputs1, kHigh>();
  }

  static EDGE0_INLINE void take_sums(Workspace& work, bool two_tiles) {
    store_tile<kLowSums0>(work.low_sums[0]);
    zero_tile<kLowSums0>();
    store_tile<kHighSums0>(work.high_sums[0]);
    zero_tile<kHighSums0>();
    if (!two_tiles) return;
    store_tile<kLowSums1>(work.low_sums[1]);
    zero_tile<kLowSums1>();
    store_tile<kHighSums1>(work.high_sums[1]);
    zero_tile<kHighSums1>();
  }

  __attribute__((noinline, flatten)) static void add_block(int count, const StoredFactors& stored,
                                                           Workspace& work, F32* totals) {
    const StoredFactors head = stored;
    const auto finish = [&](int first, int end) {
      for (unsigned t = first; t < static_cast<unsigned>(end); ++t) {
        const unsigned half = t / kTileRows % 2, row = t % kTileRows;
        const I32 sums = work.low_sums[half][row] + I32(U32(work.high_sums[half][row]) << 8);
        totals[t] = Math::add_to_total(totals[t], sums, head, work.factors[t]);
      }
    };
    // The vector units finish one batch while the tile unit multiplies the next.
    int finished = 0;
    for (int first = 0; first < count; first += kBatch) {
      const bool two_tiles = count - first > kTileRows;
      for (int step = 0; step < kSteps; ++step) {
        multiply_step(work, first, step, two_tiles);
        if (first == 0) continue;
        finish(finished, finished + kBatch / kSteps);
        finished += kBatch / kSteps;
      }
      take_sums(work, two_tiles);
    }
    finish(finished, count);
  }

  static void multiply_panel(const Product& panel, Workspace& work) {
    const auto totals_of = [&](const RowTile& tile) {
      return work.totals[tile.first / kLanes - panel.first_part];
    };
    const auto weights_of = [&](const RowTile& tile) {
      return Tile(panel, tile, /*ahead=*/F::kBytes + kCacheLine - 1, work.for_tile);
    };
    const int tiles = panel.end_part - panel.first_part;
    NextPanel next{
        weights_of(neighbouring_rows<kLanes>(panel, panel.first_part * kLanes)).next(tiles),
        panel.row_bytes <= kShortRowBytes && panel.end_part * kLanes < panel.rows};
    for (int tile = 0; tile < tiles; ++tile) {
      std::memset(work.totals[tile], 0, panel.count * sizeof(F32));
    }
    for (int b = 0; b < panel.columns / F::kBlock; ++b) {
      gather_inputs(panel, b, work);
      for_each_row_tile<kLanes>(panel, /*spread=*/false, [&](const RowTile& tile) {
        StoredFactors head;
        split_weights(weights_of(tile).block(b), next, head, work);
        next.asked += NextPanel::kTileBytes;
        add_block(panel.count, head, work, totals_of(tile));
      });
    }
    for (int t = 0; t < panel.count; ++t) {
      for_each_row_tile<kLanes>(panel, /*spread=*/false, [&](const RowTile& tile) {
        tile.write(panel.outputs[t], totals_of(tile)[t]);
      });
    }
  }

  static void multiply(const Product& product) {
    if (product.count < kLeastInputs) return kPlain.multiply(product);
    const TileRegisters zeroed_registers;
    const int end = lesser(product.end_part, (product.rows + kLanes - 1) / kLanes);
    for (Product panel = product; panel.first_part < end; panel.first_part += kPanelTiles) {
      panel.end_part = lesser(panel.first_part + kPanelTiles, end);
      multiply_panel(panel, *reinterpret_cast<Workspace*>(product.scratch));
    }
  }

  static size_t scratch_bytes(int columns) {
    return greater(sizeof(Workspace), kPlain.scratch_bytes(columns));
  }

 public:
  static constexpr ProductKernel kKernel{Input::row_bytes, Input::encode,    scratch_bytes,
                                         multiply,         kLanes,           kBatch,
                                         kPanelTiles,      Rows::interleave, Rows::restore_row};
};

template <class F>
using AmxWhereItPays = std::conditional_t<F::kScaled, AmxProduct<F>, QuantizedProduct<F>>;

}  // namespace
}  // namespace edge0::kernels
