// Float weights as 16-bit integers, which x86 multiplies twice as fast.
//
// A strip holds kStripRows rows: their scales as floats, then for each pair of columns one word for
// each row. Weights and inputs are scaled so that no block of columns is longer, as a vector, than
// kBlockLength. So a block's sum cannot overflow, and a value errs about as much as a half does.
#pragma once

#include <cstddef>
#include <cstdint>

namespace edge0::kernels {

constexpr int kStripRows = 16;
constexpr int kStripColumns = 16;  // a row has a multiple of this
constexpr int kStripBlock = 256;   // the last block of a row may be shorter
constexpr float kBlockLength = 32000;

constexpr size_t strip_row_bytes(int64_t columns) {
  return sizeof(float) + sizeof(int16_t) * columns;
}

}  // namespace edge0::kernels
