// Just enough of a test runner for programs that are cross-compiled and sanitized.
#pragma once

#include <cmath>
#include <random>
#include <vector>

#include "base/error.h"

namespace edge0::test {

bool add_test(const char* name, void (*body)());

#define TEST(name)                                                        \
  void name();                                                            \
  [[maybe_unused]] const bool name##_added = test::add_test(#name, name); \
  void name()

// Further arguments are printed if the check fails.
#define CHECK(condition, ...)                                                              \
  require(condition, Category::kBackendError, __FILE__ ":", __LINE__, ": " #condition " ", \
          __VA_ARGS__)

inline bool near(double value, double expected, double tolerance) {
  return std::abs(value - expected) <= tolerance;
}

inline std::mt19937 seeded{7};

inline std::vector<float> normal_values(size_t count, float deviation = 1) {
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(seeded);
  return values;
}

}  // namespace edge0::test
