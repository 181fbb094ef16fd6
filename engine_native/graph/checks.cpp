#include "graph/checks.h"

#include "base/devices.h"
#include "kernels/kernels.h"

namespace edge0 {
namespace {

std::string describe(const std::vector<int64_t>& shape) {
  std::string text;
  for (int64_t extent : shape) text += (text.empty() ? "" : " x ") + std::to_string(extent);
  return text;
}

}  // namespace

bool has_shape(const Tensor& tensor, const std::vector<int64_t>& shape) {
  bool matches = tensor.shape.size() <= shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) matches &= tensor.extent(axis) == shape[axis];
  return matches;
}

void require_shape(const Tensor& tensor, const std::vector<int64_t>& shape) {
  require(has_shape(tensor, shape), Category::kAssetInvalid, "tensor ", tensor.name, " has shape ",
          describe(tensor.shape), ", but the model needs ", describe(shape));
  for (int64_t extent : shape) {
    require(extent > 0 && extent <= kExtentLimit, Category::kAssetInvalid, "tensor ", tensor.name,
            " has the impossible shape ", describe(shape));
  }
}

void require_weights(const Tensor& tensor, const std::vector<int64_t>& shape) {
  require_shape(tensor, shape);
  require(ggml_cpu_traits(tensor.type).vec_dot != nullptr, Category::kIncompatible, "tensor ",
          tensor.name, " has type ", ggml_type_name(tensor.type), ", which is not for weights");
}

void require_width(Value value, int64_t width, const char* what) {
  require(value.width == width, Category::kAssetInvalid, what, " have width ", value.width,
          ", but the model needs ", width);
}

void require_head_size(int size) {
  require(size > 0 && size <= kHeadSizeLimit && size % kernels::kHeadMultiple == 0,
          Category::kIncompatible, "a head size of ", size, " is not a multiple of ",
          kernels::kHeadMultiple, " up to ", kHeadSizeLimit);
}

void require_epsilon(float epsilon) {
  require(epsilon >= 0, Category::kAssetInvalid, "a norm's epsilon is negative");
}

void require_all_tokens(Value value) {
  require(!value.outputs_only, Category::kInvalidArgument, "this operation needs every token");
}

}  // namespace edge0
