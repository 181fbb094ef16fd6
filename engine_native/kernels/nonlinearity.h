#pragma once

namespace edge0::kernels {

constexpr float kQuickGeluSlope = 1.702f;
constexpr float kNoLimit = __builtin_inff();

enum class Nonlinearity {
  kSilu,
  kGelu,      // by the error function
  kGeluTanh,  // its usual approximation
  kTanh,
  kGeluQuick,  // x * sigmoid(kQuickGeluSlope * x)
  kSigmoid,
  kIdentity,
};

// How a gate acts on a value x: min(function(gate), limit) * (clamp(x, -limit, limit) + offset)
struct Gating {
  Nonlinearity function = Nonlinearity::kSilu;
  float limit = kNoLimit;
  float offset = 0;

  bool is_plain() const { return limit == kNoLimit && offset == 0; }
};

}  // namespace edge0::kernels
