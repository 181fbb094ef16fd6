// Which rows of a matrix go through a product together.
#pragma once

#include "kernels/kernels.h"
#include "kernels/vector_math.h"

namespace edge0::kernels {
namespace {

// Else the compiler may load the vector again for each use, and x86 has too few ports for that.
template <class Vector>
EDGE0_INLINE Vector in_register(Vector values) {
#ifdef __AVX2__
  asm("" : "+v"(values));
#endif
  return values;
}

struct RowTile {
  int first, step, count;
  size_t stride;             // between its rows
  const std::byte* weights;  // of its first row
  size_t next;               // bytes from there to the first row of the next tile
};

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
    const int first = tile < strand ? tile : tile * kRows, step = tile < strand ? strand : 1;
    visit(RowTile{first, step, lesser(kRows, product.rows - tile * kRows), step * product.row_bytes,
                  product.weights + first * product.row_bytes,
                  (tile < strand ? 1 : kRows) * product.row_bytes});
  }
}

}  // namespace
}  // namespace edge0::kernels
