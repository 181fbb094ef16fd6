#include "kernels/products/grids.h"

#define GGML_COMMON_DECL_CPP
#define GGML_COMMON_IMPL_CPP
#include <ggml-common.h>

#include <algorithm>
#include <iterator>

namespace edge0::kernels {
namespace {

template <size_t kEntries>
void rank(const uint64_t (&grid)[kEntries], int middle_level, uint32_t (&ranks)[kEntries]) {
  std::transform(grid, grid + kEntries, ranks, [=](uint64_t entry) {
    uint32_t nibbles = 0;
    for (int i = 0; i < 8; ++i) {
      const int level = static_cast<int8_t>(entry >> 8 * i);
      nibbles |= ((level >= middle_level) + (level > middle_level)) << (i % 4 * 8 + i / 4 * 4);
    }
    return nibbles;
  });
}

}  // namespace

Grids::Grids() {
  rank(iq1s_grid, 0, iq1);
  rank(iq2xxs_grid, 25, iq2_xxs);
  rank(iq2xs_grid, 25, iq2_xs);
  rank(iq2s_grid, 25, iq2_s);
  std::copy(std::begin(iq3xxs_grid), std::end(iq3xxs_grid), iq3_xxs);
  std::copy(std::begin(iq3s_grid), std::end(iq3s_grid), iq3_s);
}

const Grids kGrids;

}  // namespace edge0::kernels
