#include "files/tensor.h"

#include <algorithm>

#include "base/error.h"

namespace edge0 {

void Tensor::read(size_t at, size_t count, std::byte* to) const {
  for (const size_t end = at + count, matrix = matrix_bytes(); at < end;) {
    const size_t piece = std::min(end - at, matrix - at % matrix);
    file->read(matrix_offset(at / matrix) + at % matrix, piece, to);
    at += piece;
    to += piece;
  }
}

std::pair<Tensor, Tensor> Tensor::halves() const {
  require(extent(1) % 2 == 0, Category::kAssetInvalid, "tensor ", name, " has an odd row count");
  Tensor first = *this;
  first.shape[1] /= 2;
  first.size /= 2;
  first.gap += first.matrix_bytes();
  Tensor second = first;
  second.offset += first.matrix_bytes();
  return {first, second};
}

}  // namespace edge0
