// Element-wise arithmetic and reductions over one row.
#pragma once

#include "kernels/vector_math.h"

namespace edge0::kernels {
namespace {

inline float sum_of_squares(const float* x, int n) {
  WideSum<kSumLanes> sum;
  for_each_summed_stretch<kSumLanes>(
      n, [&](Stretch s, int part) { sum.parts[part] += s.read(x) * s.read(x); });
  return sum.total();
}

inline float maximum(const float* x, int n) {
  F32 peaks = splat(-kInfinity);
  I32 unordered{};
  for_each_stretch(n, [&](Stretch s) {
    const F32 values = s.read(x, -kInfinity);
    peaks = max(peaks, values);
    unordered |= values != values;
  });
  return sum_lanes(unordered) ? __builtin_nanf("") : max_lane(peaks);
}

inline void scaled_product(const float* x, const float* y, float scale, float* out, int n) {
  for_each_stretch(n, [&](Stretch s) { s.write(out, s.read(x) * scale * s.read(y)); });
}

inline void add_scaled(const float* x, const float* y, float y_scale, float* out, int n) {
  for_each_stretch(n, [&](Stretch s) { s.write(out, fma(s.read(y), splat(y_scale), s.read(x))); });
}

inline void silu_gate(const float* x, const float* gate, float* out, int n) {
  for_each_stretch(n, [&](Stretch s) {
    const F32 gates = s.read(gate);
    s.write(out, gates * sigmoid(gates) * s.read(x));
  });
}

inline void sigmoid_gate(const float* x, const float* gate, float* out, int n) {
  for_each_stretch(n, [&](Stretch s) { s.write(out, sigmoid(s.read(gate)) * s.read(x)); });
}

__attribute__((flatten)) inline float exponentiate(const float* x, float shift, float scale,
                                                   float* out, int n) {
  WideSum<kSumLanes> sum;
  for_each_summed_stretch<kSumLanes>(n, [&](Stretch s, int part) {
    const F32 values = exp((s.read(x, -kInfinity) - shift) * scale);
    s.write(out, values);
    sum.parts[part] += values;
  });
  return sum.total();
}

}  // namespace
}  // namespace edge0::kernels
