#include "kernels/elementary.h"

#include <array>
#include <cmath>
#include <limits>

namespace edge0::elementary {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A constant in two parts. The first is so short that its whole multiples are exact.
struct Period {
  double high, low;

  double whole() const { return high + low; }
  double nearest_count(double x) const { return std::floor(x * (1 / whole()) + 0.5); }
  double remainder(double x, double count) const { return x - count * high - count * low; }
};
constexpr Period kLogOfTwo{0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
constexpr Period kQuarterTurn{0x1.921fb54p0, 0x1.10b4611a62633p-30};

constexpr auto kInverseFactorials = [] {
  std::array<double, 16> inverses{1};
  for (size_t n = 1; n < inverses.size(); ++n) inverses[n] = inverses[n - 1] / n;
  return inverses;
}();

// 1 / first! + x / (first + 2)! + x^2 / (first + 4)! + ...
double alternate_terms(double x, int first) {
  double sum = 0;
  for (int n = first + 14; n >= first; n -= 2) sum = sum * x + kInverseFactorials[n];
  return sum;
}

// log((1 + x) / (1 - x)), for x within 0.18 of zero
double log_of_ratio(double x) {
  double sum = 0;
#pragma GCC unroll 10
  for (int n = 19; n >= 1; n -= 2) sum = sum * (x * x) + 2.0 / n;
  return sum * x;
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (std::abs(x) > 750) return x > 0 ? kInfinity : 0;
  const double doublings = kLogOfTwo.nearest_count(x);
  const double rest = kLogOfTwo.remainder(x, doublings);
  const double series = alternate_terms(rest * rest, 0) + rest * alternate_terms(rest * rest, 1);
  return std::ldexp(series, static_cast<int>(doublings));
}

double log(double x) {
  if (x == 0) return -kInfinity;
  if (x < 0) return kNan;
  if (!std::isfinite(x)) return x;
  int doublings;
  double fraction = std::frexp(x, &doublings);
  if (fraction < 0.7071) {
    fraction *= 2;
    --doublings;
  }
  return doublings * kLogOfTwo.whole() + log_of_ratio((fraction - 1) / (fraction + 1));
}

double sigmoid(double x) { return 1 / (1 + exp(-x)); }

double softplus(double x) {
  if (x > 40) return x;
  const double power = exp(x);
  // Adding a small power to 1 would lose its digits.
  return power < 0.4 ? log_of_ratio(power / (2 + power)) : log(1 + power);
}

Turn turn(double angle) {
  const double quarters = kQuarterTurn.nearest_count(angle);
  const double rest = kQuarterTurn.remainder(angle, quarters);
  const double cosine = alternate_terms(-rest * rest, 0);
  const double sine = rest * alternate_terms(-rest * rest, 1);
  const double quadrant = quarters - 4 * std::floor(quarters / 4);
  if (quadrant == 0) return {cosine, sine};
  if (quadrant == 1) return {-sine, cosine};
  if (quadrant == 2) return {-cosine, -sine};
  return {sine, -cosine};
}

}  // namespace edge0::elementary
