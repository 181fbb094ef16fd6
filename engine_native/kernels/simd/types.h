// Vector types of kLanes 32-bit lanes, with the compiler's own operators.
//
// A back end sets EDGE0_LANES, includes this file, and defines what operators cannot say:
//
//   kRegisters                  how many vectors the processor holds
//   fma(a, b, c)                a * b + c, rounded once
//   max(a, b)                   b where either is NaN, or NaN
//   load_halves, store_halves   between kLanes halves in memory and F32
//   low_halves(I32)             the half in the low 16 bits of each lane
//   load_transposed(p, stride)  16 bytes from each of kLanes rows; lane r of [i] is row r's word i
//   shuffle(bytes, indexes)     picks bytes within each 16; an index of 0x80 gives zero
//   pair_products(a, b)         each lane's two int16 products, summed
//   add_pair_products(sums, ..) the same, added to `sums`
//   add_products(sums, w, x)    adds each lane's four byte products; w is 0 to 127, x is signed.
//                               With kWideSums a lane is an int32. Without, it is two int16 that
//                               wrap around, and take two products each.
//   add_signed_products(...)    the same for any signed w, plus kSignedBias, always into an int32
//
// All of it has internal linkage: the linker must never share code between instruction sets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#define EDGE0_INLINE inline __attribute__((always_inline))
#define EDGE0_UNROLL _Pragma("GCC unroll 32")
#define EDGE0_KEEP_LOOP _Pragma("GCC unroll 1")

namespace edge0::kernels {
namespace {

constexpr int kLanes = EDGE0_LANES;

using F32 = float __attribute__((vector_size(kLanes * 4)));
using I32 = int32_t __attribute__((vector_size(kLanes * 4)));
using U32 = uint32_t __attribute__((vector_size(kLanes * 4)));
using I8 = int8_t __attribute__((vector_size(kLanes * 4)));
using I16 = int16_t __attribute__((vector_size(kLanes * 4)));
using U16 = uint16_t __attribute__((vector_size(kLanes * 4)));

struct Words {
  I32 at[4];
  I32 operator[](int i) const { return at[i]; }
};

template <class T>
EDGE0_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
EDGE0_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// Subtracting zero is exact for -0 too, so the compiler emits a plain broadcast.
EDGE0_INLINE F32 splat(float value) { return value - F32{}; }
EDGE0_INLINE I32 splat(int32_t value) { return value - I32{}; }

}  // namespace
}  // namespace edge0::kernels
