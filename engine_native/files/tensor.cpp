#include "files/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "files/strips.h"

namespace edge0 {

void Tensor::read(size_t at, size_t count, std::byte* to) const {
  if (in_strips) return read_strips(*this, at, count, to);
  for (const size_t end = at + count, matrix = matrix_bytes(); at < end;) {
    const size_t piece = std::min(end - at, matrix - at % matrix);
    file->read(matrix_offset(at / matrix) + at % matrix, piece, to);
    at += piece;
    to += piece;
  }
}

Tensor Tensor::rows(int64_t first, int64_t count) const {
  if (count == extent(1)) return *this;
  if (in_strips) return as_stored(*this).rows(first, count);
  Tensor part = *this;
  part.shape[1] = count;
  part.size = size / extent(1) * count;
  part.offset += first * row_bytes();
  part.gap += matrix_bytes() - part.matrix_bytes();
  return part;
}

std::optional<int64_t> Tensor::first_row_of(const Tensor& part) const {
  if (part.file != file || part.name != name) return std::nullopt;
  return (part.offset - offset) / row_bytes();
}

std::pair<Tensor, Tensor> Tensor::halves() const {
  require(extent(1) % 2 == 0, Category::kAssetInvalid, "tensor ", name, " has an odd row count");
  const int64_t half = extent(1) / 2;
  return {rows(0, half), rows(half, half)};
}

std::vector<Tensor> Tensor::split(const std::vector<int64_t>& counts) const {
  std::vector<Tensor> parts;
  int64_t first = 0;
  for (int64_t count : counts) {
    if (count <= 0 || count > extent(1) - first) break;
    parts.push_back(rows(first, count));
    first += count;
  }
  require(parts.size() == counts.size() && first * row_bytes() == size, Category::kAssetInvalid,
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
