#include "files/strips.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/error.h"

namespace edge0 {
namespace {

using kernels::kStripBlock, kernels::kStripRows;

// NaN if any value is.
float longest_block(const std::vector<float>& row) {
  double longest = 0;
  for (size_t first = 0; first < row.size(); first += kStripBlock) {
    const auto end = row.begin() + std::min(row.size(), first + kStripBlock);
    const double squares = std::accumulate(row.begin() + first, end, 0.0,
                                           [](double sum, double x) { return sum + x * x; });
    if (std::isnan(squares)) return squares;
    longest = std::max(longest, squares);
  }
  return std::sqrt(longest);
}

void put_row(const std::vector<float>& row, int index, std::byte* strip) {
  const float scale = longest_block(row) / kernels::kBlockLength;
  std::memcpy(strip + index * sizeof scale, &scale, sizeof scale);
  const bool is_usable = std::isnormal(scale);
  std::byte* word = strip + kStripRows * sizeof scale + index * sizeof(int32_t);
  for (size_t i = 0; i < row.size(); i += 2, word += kStripRows * sizeof(int32_t)) {
    const auto rounded = [&](float x) -> int16_t { return is_usable ? std::rint(x / scale) : 0; };
    const int16_t pair[]{rounded(row[i]), rounded(row[i + 1])};
    std::memcpy(word, pair, sizeof pair);
  }
}

}  // namespace

bool fits_strips(const Tensor& tensor) {
  const bool is_short = tensor.type == GGML_TYPE_F16 || tensor.type == GGML_TYPE_BF16;
  return is_short && !tensor.in_strips && tensor.shape.size() == 2 &&
         tensor.extent(0) % kernels::kStripColumns == 0 && tensor.extent(1) % kStripRows == 0;
}

Tensor in_strips(Tensor tensor) {
  require(fits_strips(tensor), Category::kInvalidArgument, "tensor ", tensor.name,
          " cannot be laid out in strips");
  tensor.in_strips = true;
  tensor.size = tensor.matrix_bytes();
  return tensor;
}

Tensor as_stored(Tensor tensor) {
  tensor.in_strips = false;
  tensor.size = tensor.matrix_bytes();
  return tensor;
}

void read_strips(const Tensor& tensor, size_t at, size_t count, std::byte* to) {
  const size_t stored_row = ggml_row_size(tensor.type, tensor.extent(0));
  std::vector<std::byte> stored(kStripRows * stored_row), strip(kStripRows * tensor.row_bytes());
  std::vector<float> row(tensor.extent(0));
  for (const size_t end = at + count; at < end;) {
    tensor.file->read(tensor.offset + at / strip.size() * stored.size(), stored.size(),
                      stored.data());
    for (int index = 0; index < kStripRows; ++index) {
      tensor.decode_row(&stored[index * stored_row], row.data());
      put_row(row, index, strip.data());
    }
    const size_t piece = std::min(end - at, strip.size() - at % strip.size());
    to = std::copy_n(&strip[at % strip.size()], piece, to);
    at += piece;
  }
}

}  // namespace edge0
