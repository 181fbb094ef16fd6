// Loops that do nothing but read memory or multiply bytes, to compare real kernels with.
#pragma once

#include <cstddef>
#include <cstdint>

namespace edge0::kernels {

// They return a checksum, so that they are not elided.
struct LimitLoops {
  int32_t (*read_memory)(const std::byte* data, size_t size);
  int32_t (*multiply_bytes)(int64_t products);
};

// Those in the instructions of the best back end.
const LimitLoops& limit_loops();

}  // namespace edge0::kernels
