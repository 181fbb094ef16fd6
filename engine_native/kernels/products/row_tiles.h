// Which rows of a matrix go through a product together.
#pragma once

#include "kernels/kernels.h"
#include "kernels/vector_math.h"

namespace edge0::kernels {
namespace {

struct RowTile {
  int first, step, count;
  size_t stride;             // between its rows
  const std::byte* weights;  // of its first row

  // Lane r is the output of its row r.
  EDGE0_INLINE void write(float* outputs, F32 values) const {
    if (step == 1 && count == kLanes) return store(outputs + first, values);
    float lanes[kLanes];
    store(lanes, values);
    EDGE0_KEEP_LOOP
    for (int lane = 0; lane < count; ++lane) outputs[first + lane * step] = lanes[lane];
  }
};

template <int kRows>
EDGE0_INLINE RowTile neighbouring_rows(const Product& product, int first) {
  return {first, 1, lesser(kRows, product.rows - first), product.row_bytes,
          product.weights + first * product.row_bytes};
}

// Visits the product's share of the matrix in tiles of kRows rows, the last one perhaps short.
//
// A core reads memory half as fast again from several streams as from one. So where memory is the
// limit, `spread` takes a tile's rows from kRows distant strands, each of which is read straight
// through. An odd strand length keeps long ones in different cache sets.
template <int kRows, class Visit>
EDGE0_INLINE void for_each_row_tile(const Product& product, bool spread, Visit visit) {
  constexpr int kShortStrand = 8;
  const int longest = spread ? product.rows / kRows : 0;
  const int strand = longest <= kShortStrand ? longest : (longest - 1) | 1;
  const int tiles = (product.rows + kRows - 1) / kRows;
  const int end = lesser(tiles, product.end_part * (kPartRows / kRows));
  for (int tile = product.first_part * (kPartRows / kRows); tile < end; ++tile) {
    const RowTile in_strands{tile, strand, kRows, strand * product.row_bytes,
                             product.weights + tile * product.row_bytes};
    visit(tile < strand ? in_strands : neighbouring_rows<kRows>(product, tile * kRows));
  }
}

}  // namespace
}  // namespace edge0::kernels
