#pragma once

#include "kernels/simd/neon_dotprod.h"

namespace edge0::kernels {
namespace {

// Adds the products of the first input with both rows, then of the second. Each has eight columns.
#define EDGE0_MATRIX_PRODUCTS
EDGE0_INLINE I32 add_matrix_products(I32 sums, I32 two_inputs, I32 two_rows) {
  return vmmlaq_s32(sums, int8x16_t(two_inputs), int8x16_t(two_rows));
}

}  // namespace
}  // namespace edge0::kernels
