// The build compiles this file once for each back end, and names its loops in EDGE0_LIMITS.
#include "kernels/limit_loops.h"

#include "kernels/vector_math.h"

#ifdef EDGE0_AMX
#include "kernels/simd/amx.h"
#endif

namespace edge0::kernels {
namespace {

// Several streams at once read faster than one.
int32_t read_memory(const std::byte* data, size_t size) {
  constexpr int kStreams = 4;
  const size_t length = size / kStreams;
  I32 seen{};
  for (size_t offset = 0; offset + sizeof(I32) <= length; offset += sizeof(I32)) {
    for (int s = 0; s < kStreams; ++s) seen |= load<I32>(data + s * length + offset);
  }
  return seen[0];
}

int32_t multiply_bytes(int64_t products) {
  constexpr int kChains = 12;
  I32 sums[kChains];
  for (int c = 0; c < kChains; ++c) sums[c] = splat(c);
  const I32 weights = lane_indexes();
  for (; products > 0; products -= kChains * sizeof(I32)) {
    EDGE0_UNROLL
    for (I32& sum : sums) sum = add_products(sum, weights, sum);
  }
  I32 seen{};
  for (I32 sum : sums) seen ^= sum;
  return seen[1];
}

#ifdef EDGE0_AMX
int32_t multiply_tiles(int64_t products) {
  const TileRegisters zeroed_registers;
  TileMemory memory;
  for (int row = 0; row < kTileRows; ++row) memory[row] = (lane_indexes() + row) * 0x01030507;
  load_tile<4>(memory);
  load_tile<5>(memory);
  for (; products > 0; products -= 4 * kTileRows * sizeof memory) {
    add_tile_products<0, 4, 5>();
    add_tile_products<1, 4, 5>();
    add_tile_products<2, 4, 5>();
    add_tile_products<3, 4, 5>();
  }
  store_tile<0>(memory);
  return memory[0][0];
}
#endif

}  // namespace

extern const LimitLoops EDGE0_LIMITS{read_memory, multiply_bytes};
#ifdef EDGE0_AMX
extern const LimitLoops amx_limits{read_memory, multiply_tiles};
#endif

}  // namespace edge0::kernels
