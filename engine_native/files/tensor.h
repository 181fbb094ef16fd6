#pragma once

#include <ggml.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "files/file.h"
#include "kernels/strips.h"

namespace edge0 {

// Where a tensor lies in a model file.
struct Tensor {
  std::string name;
  ggml_type type;
  std::vector<int64_t> shape;  // the row length first; trailing ones are dropped
  std::shared_ptr<const File> file;
  size_t offset;
  size_t size;
  size_t gap = 0;          // in the file, after each matrix
  bool in_strips = false;  // then `size` and what is read are those of `files/strips.h`

  int64_t extent(size_t axis) const { return axis < shape.size() ? shape[axis] : 1; }
  size_t row_bytes() const {
    return in_strips ? kernels::strip_row_bytes(extent(0)) : ggml_row_size(type, extent(0));
  }
  // The type that its products take.
  ggml_type product_type() const { return in_strips ? GGML_TYPE_I16 : type; }
  // Of one matrix in a stack of experts.
  size_t matrix_bytes() const { return row_bytes() * extent(1); }
  size_t matrix_offset(size_t index) const { return offset + index * (matrix_bytes() + gap); }

  // Some of its `size` bytes, without the gaps.
  void read(size_t at, size_t count, std::byte* to) const;
  // Some rows of each matrix.
  Tensor rows(int64_t first, int64_t count) const;
  // Where a tensor begins among the rows, if it is this one or some of them.
  std::optional<int64_t> first_row_of(const Tensor& part) const;
  // The upper and the lower rows of each matrix.
  std::pair<Tensor, Tensor> halves() const;
  // A matrix's rows, in parts of these lengths.
  std::vector<Tensor> split(const std::vector<int64_t>& counts) const;

  // A row as it is stored becomes floats.
  void decode_row(const std::byte* stored, float* out) const;
  // The same from the file, through `row_bytes` of scratch memory.
  void read_row(int64_t index, std::byte* scratch, float* out) const;
};

using TensorRef = std::shared_ptr<Tensor>;

}  // namespace edge0
