// Arithmetic that all back ends share, over the one that the build names in EDGE0_SIMD.
#pragma once

#include EDGE0_SIMD

#include <type_traits>

namespace edge0::kernels {
namespace {

constexpr float kInfinity = __builtin_inff();
constexpr size_t kCacheLine = 64;

template <class T>
constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
constexpr T greater(T a, T b) {
  return a > b ? a : b;
}

EDGE0_INLINE F32 to_float(I32 values) { return __builtin_convertvector(values, F32); }
EDGE0_INLINE F32 min(F32 a, F32 b) { return -max(-a, -b); }

// Else the compiler may load the vector again for each use, and x86 has too few ports for that.
template <class Vector>
EDGE0_INLINE Vector in_register(Vector values) {
#ifdef __AVX2__
  asm("" : "+v"(values));
#endif
  return values;
}

// Adding this leaves the nearest integer in the low bits of a float.
constexpr float kRounder = 0x1.8p23f;

EDGE0_INLINE I32 lane_indexes() {
  I32 indexes{};
  EDGE0_UNROLL
  for (int i = 0; i < kLanes; ++i) indexes[i] = i;
  return indexes;
}

// Lane i is values[i ^ distance].
template <class Vector>
EDGE0_INLINE Vector partners(Vector values, int distance) {
  Vector swapped{};
  EDGE0_UNROLL
  for (int i = 0; i < kLanes; ++i) swapped[i] = values[i ^ distance];
  return swapped;
}

// Combines the lanes pairwise, as a tree.
template <class Vector, class Combine>
EDGE0_INLINE auto reduce(Vector values, Combine combine) {
  EDGE0_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    values = combine(values, partners(values, distance));
  }
  return values[0];
}

template <class Vector>
EDGE0_INLINE auto sum_lanes(Vector values) {
  return reduce(values, [](Vector a, Vector b) { return a + b; });
}
EDGE0_INLINE float max_lane(F32 values) { return reduce(values, max); }

// Lane r is sum_lanes(vectors[r]), bit for bit. It overwrites the vectors.
EDGE0_INLINE F32 sum_lanes_of_each(F32 (&vectors)[kLanes]) {
  EDGE0_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    EDGE0_UNROLL
    for (int r = 0; r < distance; ++r) {
      // The lanes with this bit go on with the second vector's sums, the others with the first's.
      const I32 is_second = (lane_indexes() & distance) != 0;
      const F32 first = vectors[r], second = vectors[r + distance];
      vectors[r] = (is_second ? second : first) + partners(is_second ? first : second, distance);
    }
  }
  return vectors[0];
}

// Within 1e-6, relatively. Results below 1e-30 become 0, to keep denormals out of later products.
EDGE0_INLINE F32 exp(F32 x) {
  const I32 vanishes = x < -69.0f;
  x = x > 88.0f ? splat(88.0f) : x;
  const F32 shifted = fma(x, splat(1.44269504f), splat(kRounder));
  const F32 power = shifted - kRounder;
  const F32 r = fma(power, splat(2.12194440e-4f), fma(power, splat(-0.693359375f), x));
  F32 series = fma(r, splat(1.0f / 720), splat(1.0f / 120));
  series = fma(series, r, splat(1.0f / 24));
  series = fma(series, r, splat(1.0f / 6));
  series = fma(series, r, splat(0.5f));
  series = fma(series, r, splat(1.0f));
  series = fma(series, r, splat(1.0f));
  return F32(I32(series * F32((U32(shifted) + 127) << 23)) & ~vanishes);
}

EDGE0_INLINE F32 sigmoid(F32 x) { return 1.0f / (1.0f + exp(-x)); }

// One vector's place in a row. The last one may be short, and gets the same arithmetic.
struct Stretch {
  int first;
  int count;

  EDGE0_INLINE F32 read(const float* row, float padding = 0) const {
    if (count == kLanes) return load<F32>(row + first);
    F32 values = splat(padding);
    std::memcpy(&values, row + first, count * sizeof(float));
    return values;
  }
  EDGE0_INLINE void write(float* row, F32 values) const {
    if (count == kLanes) return store(row + first, values);
    std::memcpy(row + first, &values, count * sizeof(float));
  }
};

template <class Visit>
EDGE0_INLINE void for_each_stretch(int n, Visit visit) {
  int first = 0;
  for (; first + kLanes <= n; first += kLanes) visit(Stretch{first, kLanes});
  if (first < n) visit(Stretch{first, n - first});
}

// A long sum of floats has kWidth running sums on every back end, so that all round alike.
template <int kWidth>
struct WideSum {
  static constexpr int kParts = kWidth / kLanes;
  F32 parts[kParts] = {};

  EDGE0_INLINE float total() const { return sum_lanes(as_one()); }

  // Continues the tree of `reduce` upwards.
  EDGE0_INLINE F32 as_one() const {
    WideSum folded = *this;
    EDGE0_UNROLL
    for (int distance = kParts / 2; distance > 0; distance /= 2) {
      EDGE0_UNROLL
      for (int part = 0; part < distance; ++part) {
        folded.parts[part] += folded.parts[part + distance];
      }
    }
    return folded.parts[0];
  }
};

// The width of the sums along a row of activations or of scores.
constexpr int kSumLanes = 16;

// Calls visit(stretch, part) for the n terms of a WideSum. Those of the last round may be short or
// empty.
template <int kWidth, class Visit>
EDGE0_INLINE void for_each_summed_stretch(int n, Visit visit) {
  constexpr int kParts = WideSum<kWidth>::kParts;
  int first = 0;
  for (; first + kWidth <= n; first += kWidth) {
    EDGE0_UNROLL
    for (int part = 0; part < kParts; ++part) visit(Stretch{first + part * kLanes, kLanes}, part);
  }
  if (first == n) return;
  EDGE0_UNROLL
  for (int part = 0; part < kParts; ++part) {
    const int start = lesser(first + part * kLanes, n);
    visit(Stretch{start, lesser(kLanes, n - start)}, part);
  }
}

// Calls visit(first, size) with `count`, from 0 to kMost, as a constant; not at all for 0.
template <int kMost, class Visit>
EDGE0_INLINE void visit_tile(int first, int count, Visit visit) {
  if (count == kMost) return visit(first, std::integral_constant<int, kMost>{});
  if constexpr (kMost > 1) visit_tile<kMost - 1>(first, count, visit);
}

// Covers 0..n with such calls.
template <int kMost, class Visit>
EDGE0_INLINE void for_each_tile(int n, Visit visit) {
  for (int first = 0; first < n; first += kMost) {
    visit_tile<kMost>(first, lesser(kMost, n - first), visit);
  }
}

// Unrolled, so that an array of this shape can stay in registers.
template <int kRows, int kColumns, class Visit>
EDGE0_INLINE void for_each_cell(Visit visit) {
  EDGE0_UNROLL
  for (int row = 0; row < kRows; ++row) {
    EDGE0_UNROLL
    for (int column = 0; column < kColumns; ++column) visit(row, column);
  }
}

enum CacheLevel { kSecondLevel = 2, kFirstLevel = 3 };  // as __builtin_prefetch numbers them

// Takes an address as a number, since it may lie past the end of a buffer.
template <size_t kBytes, CacheLevel kLevel = kFirstLevel>
EDGE0_INLINE void prefetch(const void* base, size_t offset) {
  asm volatile("");  // or GCC drops the calls of a function that does nothing else
  EDGE0_UNROLL
  for (size_t line = 0; line < kBytes; line += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + offset + line),
                       0, kLevel);
  }
}

}  // namespace
}  // namespace edge0::kernels
