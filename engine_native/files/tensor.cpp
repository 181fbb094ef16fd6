#include "files/tensor.h"

#include <algorithm>
#include <cstring>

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

std::vector<Tensor> Tensor::split(const std::vector<int64_t>& rows) const {
  std::vector<Tensor> parts;
  int64_t first = 0;
  for (int64_t count : rows) {
    if (count <= 0 || count > extent(1) - first) break;
    parts.push_back(
        {name, type, {extent(0), count}, file, offset + first * row_bytes(), count * row_bytes()});
    first += count;
  }
  require(parts.size() == rows.size() && first * row_bytes() == size, Category::kAssetInvalid,
          "tensor ", name, " does not have the rows that the model's settings give it");
  return parts;
}

void Tensor::decode_row(const std::byte* stored, float* out) const {
  if (type == GGML_TYPE_F32) {
    std::memcpy(out, stored, row_bytes());
  } else {
    ggml_get_type_traits(type)->to_float(stored, out, extent(0));
  }
}

void Tensor::read_row(int64_t index, std::byte* scratch, float* out) const {
  read(index * row_bytes(), row_bytes(), scratch);
  decode_row(scratch, out);
}

}  // namespace edge0
