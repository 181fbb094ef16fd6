// Our elementary functions against the C library's.
#include "kernels/elementary.h"

#include "check.h"

namespace edge0::test {
namespace {

bool relatively_near(double value, double expected) {
  return value == expected || near(value, expected, 1e-13 * std::abs(expected));
}

TEST(elementary_functions_match_the_library) {
  for (float deviation : {1e-6f, 0.5f, 10.0f, 100.0f}) {
    for (double x : normal_values(500, deviation)) {
      CHECK(relatively_near(elementary::exp(x), std::exp(x)), x);
      CHECK(relatively_near(elementary::log(x * x), std::log(x * x)), x);
      CHECK(relatively_near(elementary::sigmoid(x), 1 / (1 + std::exp(-x))), x);
      CHECK(relatively_near(elementary::softplus(x), std::log1p(std::exp(x))), x);
    }
  }
}

TEST(turns_match_the_library_at_any_position) {
  for (float deviation : {0.01f, 3.0f, 1e4f, 1e7f}) {
    for (double angle : normal_values(500, deviation)) {
      const auto [cosine, sine] = elementary::turn(angle);
      CHECK(near(cosine, std::cos(angle), 1e-14) && near(sine, std::sin(angle), 1e-14), angle);
    }
  }
}

TEST(elementary_functions_keep_the_ends_of_their_ranges) {
  CHECK(elementary::exp(-INFINITY) == 0 && elementary::exp(1e30) == INFINITY, "exp");
  CHECK(elementary::log(1) == 0 && elementary::log(0) == -INFINITY, "log");
  CHECK(elementary::sigmoid(-1e30) == 0 && elementary::softplus(1e30) == 1e30, "gates");
  for (double broken : {elementary::exp(NAN), elementary::log(NAN), elementary::log(-1),
                        elementary::softplus(NAN), elementary::turn(INFINITY).sine}) {
    CHECK(std::isnan(broken), broken);
  }
}

}  // namespace
}  // namespace edge0::test
