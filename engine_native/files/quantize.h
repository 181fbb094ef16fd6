#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace edge0 {

// Encodes rows of floats as the GGML type of that name.
std::vector<char> quantize(const float* values, size_t count, size_t row_length,
                           const std::string& type_name);

}  // namespace edge0
