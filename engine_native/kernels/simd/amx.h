// Intel's eight tile registers, each set to 16 rows of 64 bytes.
//
// In assembly, since GCC's intrinsics take no template argument as a register's number, and do not
// say that they read memory.
#pragma once

#include "kernels/simd/avx512_vnni.h"

namespace edge0::kernels {
namespace {

constexpr int kTileRows = 16, kTileRowBytes = 64;

// The thread has the registers while this lives. Holding them makes task switches slow.
class TileRegisters {
 public:
  TileRegisters() { asm volatile("ldtilecfg %0" ::"m"(kConfiguration)); }
  TileRegisters(const TileRegisters&) = delete;
  ~TileRegisters() { asm volatile("tilerelease"); }

 private:
  struct alignas(64) Configuration {
    uint8_t palette, reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };
  static constexpr Configuration kConfiguration{
      1, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
};

using TileMemory = I32[kTileRows];

template <int kTile>
EDGE0_INLINE void zero_tile() {
  asm volatile("tilezero %%tmm%c0" ::"n"(kTile));
}

template <int kTile>
EDGE0_INLINE void load_tile(const TileMemory& from) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(sizeof(I32)), "n"(kTile),
               "m"(from));
}

template <int kTile>
EDGE0_INLINE void store_tile(TileMemory& to) {
  asm volatile("tilestored %%tmm%c3, (%1,%2,1)" : "=m"(to) : "r"(to), "r"(sizeof(I32)), "n"(kTile));
}

// To row t of the sums, for each i: the add_products of weights[i] and word i of inputs[t].
template <int kSums, int kInputs, int kWeights>
EDGE0_INLINE void add_tile_products() {
  asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kSums), "n"(kInputs), "n"(kWeights));
}

template <int kSums, int kInputs, int kWeights>
EDGE0_INLINE void add_signed_tile_products() {
  asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kSums), "n"(kInputs), "n"(kWeights));
}

}  // namespace
}  // namespace edge0::kernels
