#pragma once

namespace edge0::kernels {

enum class Nonlinearity {
  kSilu,
  kGelu,      // by the error function
  kGeluTanh,  // its usual approximation
  kTanh,
};

}  // namespace edge0::kernels
