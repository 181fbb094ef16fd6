#include "files/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/devices.h"
#include "base/error.h"

namespace edge0 {
namespace {

ggml_type find_weight_type(const std::string& name) {
  for (int i = 0; i < GGML_TYPE_COUNT; ++i) {
    const auto type = static_cast<ggml_type>(i);
    if (ggml_cpu_traits(type).vec_dot && name == ggml_type_name(type) &&
        !ggml_quantize_requires_imatrix(type)) {
      return type;
    }
  }
  throw Error(Category::kInvalidArgument, "cannot quantize to '", name, "'");
}

}  // namespace

std::vector<char> quantize(const float* values, size_t count, size_t row_length,
                           const std::string& type_name) {
  const ggml_type type = find_weight_type(type_name);
  require(row_length > 0 && count % row_length == 0 && row_length % ggml_blck_size(type) == 0,
          Category::kInvalidArgument, count, " values in rows of ", row_length, " do not fit ",
          type_name);
  // GGML's quantizers assert on values that are not finite, or whose squares are not.
  require(std::all_of(values, values + count, [](float value) { return std::abs(value) < 1e9f; }),
          Category::kAssetInvalid, "the weights hold values that are NaN or far too large");
  const size_t rows = count / row_length;
  std::vector<char> encoded(rows * ggml_row_size(type, row_length));
  ggml_quantize_chunk(type, values, encoded.data(), 0, rows, row_length, nullptr);
  return encoded;
}

}  // namespace edge0
