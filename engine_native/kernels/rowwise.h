// Element-wise arithmetic and reductions over one row.
#pragma once

#include "kernels/nonlinearity.h"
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

// The normal distribution's tail is formula 7.1.26 of Abramowitz and Stegun, good to 1e-7.
EDGE0_INLINE F32 gelu(F32 x) {
  const F32 t = 1.0f / fma(max(x, -x), splat(0.3275911f * 0.70710678f), splat(1.0f));
  F32 series = fma(t, splat(1.061405429f), splat(-1.453152027f));
  series = fma(series, t, splat(1.421413741f));
  series = fma(series, t, splat(-0.284496736f));
  series = fma(series, t, splat(0.254829592f));
  const F32 tail = 0.5f * series * t * exp(-0.5f * x * x);
  return x * (x < 0.0f ? tail : 1.0f - tail);
}

EDGE0_INLINE F32 gelu_tanh(F32 x) {
  return x * sigmoid(x * fma(x * x, splat(0.0713548163f), splat(1.5957691216f)));
}

// Calls visit(function), where the function maps a vector to a vector.
template <class Visit>
EDGE0_INLINE void with_nonlinearity(Nonlinearity function, Visit visit) {
  switch (function) {
    case Nonlinearity::kSilu:
      return visit([](F32 x) { return x * sigmoid(x); });
    case Nonlinearity::kGelu:
      return visit([](F32 x) { return gelu(x); });
    case Nonlinearity::kGeluTanh:
      return visit([](F32 x) { return gelu_tanh(x); });
    case Nonlinearity::kTanh:
      return visit([](F32 x) { return 2.0f * sigmoid(2.0f * x) - 1.0f; });
    case Nonlinearity::kGeluQuick:
      return visit([](F32 x) { return x * sigmoid(kQuickGeluSlope * x); });
    case Nonlinearity::kSigmoid:
      return visit([](F32 x) { return sigmoid(x); });
    case Nonlinearity::kIdentity:
      return visit([](F32 x) { return x; });
  }
}

__attribute__((flatten)) inline void activate(Nonlinearity function, const float* x, float* out,
                                              int n) {
  with_nonlinearity(function, [&](auto apply) {
    for_each_stretch(n, [&](Stretch s) { s.write(out, apply(s.read(x))); });
  });
}

__attribute__((flatten)) inline void gate(Gating gating, const float* x, const float* gates,
                                          float* out, int n) {
  // In this form, NaN stays NaN.
  const auto limited = [limit = splat(gating.limit)](F32 values) {
    return values > limit ? limit : values;
  };
  with_nonlinearity(gating.function, [&](auto apply) {
    if (gating.is_plain()) {
      return for_each_stretch(n,
                              [&](Stretch s) { s.write(out, apply(s.read(gates)) * s.read(x)); });
    }
    for_each_stretch(n, [&](Stretch s) {
      const F32 clamped = -limited(-limited(s.read(x)));
      s.write(out, limited(apply(s.read(gates))) * (clamped + gating.offset));
    });
  });
}

inline void layer_norm(const float* x, const float* weight, const float* bias, float epsilon,
                       float* out, int n) {
  WideSum<kSumLanes> sum;
  for_each_summed_stretch<kSumLanes>(n, [&](Stretch s, int part) { sum.parts[part] += s.read(x); });
  const float mean = sum.total() / n;
  for_each_stretch(n, [&](Stretch s) { s.write(out, s.read(x) - mean); });
  const float scale = 1 / __builtin_sqrtf(sum_of_squares(out, n) / n + epsilon);
  for_each_stretch(
      n, [&](Stretch s) { s.write(out, fma(s.read(out) * scale, s.read(weight), s.read(bias))); });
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
