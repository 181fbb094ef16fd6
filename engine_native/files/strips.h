#pragma once

#include "files/tensor.h"

namespace edge0 {

// Whether it is a matrix of 16-bit floats in a shape that `kernels/strips.h` takes.
bool fits_strips(const Tensor& tensor);
// The same weights, which reading lays out in strips. Only our CPU kernels take them.
Tensor in_strips(Tensor tensor);
Tensor as_stored(Tensor tensor);
void read_strips(const Tensor& tensor, size_t at, size_t count, std::byte* to);

}  // namespace edge0
