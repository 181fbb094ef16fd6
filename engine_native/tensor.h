#pragma once

#include <ggml.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "file.h"

namespace edge0 {

// Where a tensor lies in a model file.
struct Tensor {
  std::string name;
  ggml_type type;
  std::vector<int64_t> shape;  // the row length first; trailing ones are dropped
  std::shared_ptr<const File> file;
  size_t offset;
  size_t size;

  int64_t extent(size_t axis) const { return axis < shape.size() ? shape[axis] : 1; }
  size_t row_bytes() const { return ggml_row_size(type, extent(0)); }
  // Of one matrix in a stack of experts.
  size_t matrix_bytes() const { return row_bytes() * extent(1); }
};

using TensorRef = std::shared_ptr<Tensor>;

}  // namespace edge0
