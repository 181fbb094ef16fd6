// What operations ask of their tensors and inputs. Each throws an error that names the fault.
#pragma once

#include <algorithm>

#include "base/error.h"
#include "graph/graph.h"

namespace edge0 {

// Far above any real model, and low enough that products of a few extents fit their types.
constexpr int64_t kExtentLimit = 1 << 21;
constexpr int kHeadSizeLimit = 512;
constexpr int kWindowLimit = 1 << 30;

bool has_shape(const Tensor& tensor, const std::vector<int64_t>& shape);
void require_shape(const Tensor& tensor, const std::vector<int64_t>& shape);
// Also of a type that products take.
void require_weights(const Tensor& tensor, const std::vector<int64_t>& shape);
void require_width(Value value, int64_t width, const char* what);
void require_head_size(int size);
void require_epsilon(float epsilon);
void require_all_tokens(Value value);

}  // namespace edge0
