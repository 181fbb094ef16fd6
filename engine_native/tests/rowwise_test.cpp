// The element-wise kernels and reductions against the standard library.
#include <algorithm>
#include <functional>

#include "check.h"
#include "kernels/kernels.h"

namespace edge0::test {
namespace {

using Floats = std::vector<float>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

void for_each_row(
    const std::function<void(const kernels::Backend&, const Floats&, const Floats&)>& visit) {
  for (const kernels::Backend* backend : kernels::supported()) {
    for (int n : {1, 3, 16, 37, 130}) {
      for (float deviation : {0.01f, 3.0f, 200.0f})
        visit(*backend, normal_values(n, deviation), normal_values(n));
    }
  }
}

TEST(element_wise_kernels_match_the_reference) {
  for_each_row([](const kernels::Backend& backend, const Floats& x, const Floats& y) {
    const int n = x.size();
    Floats out(n);
    const auto expect = [&](const char* name,
                            const std::function<double(double, double)>& reference) {
      for (int i = 0; i < n; ++i) {
        const double expected = reference(x[i], y[i]);
        CHECK(near(out[i], expected, 2e-6 * (1 + std::abs(expected))), backend.name, ' ', name, ' ',
              x[i]);
      }
    };
    backend.scaled_product(x.data(), y.data(), 0.5f, out.data(), n);
    expect("scaled_product", [](double a, double b) { return a * b / 2; });
    backend.add_scaled(x.data(), y.data(), -3, out.data(), n);
    expect("add_scaled", [](double a, double b) { return a - 3 * b; });
    using kernels::Nonlinearity;
    backend.gate({Nonlinearity::kSilu}, y.data(), x.data(), out.data(), n);
    expect("silu gate", [](double a, double b) { return a * sigmoid(a) * b; });
    backend.gate({Nonlinearity::kSigmoid}, y.data(), x.data(), out.data(), n);
    expect("sigmoid gate", [](double a, double b) { return sigmoid(a) * b; });
    backend.gate({Nonlinearity::kIdentity}, y.data(), x.data(), out.data(), n);
    expect("product", [](double a, double b) { return a * b; });
    backend.gate({Nonlinearity::kGeluQuick, /*limit=*/0.75f, /*offset=*/1}, y.data(), x.data(),
                 out.data(), n);
    expect("limited gate", [](double a, double b) {
      return std::min(a * sigmoid(1.702 * a), 0.75) * (std::clamp(b, -0.75, 0.75) + 1);
    });

    backend.activate(Nonlinearity::kGelu, x.data(), out.data(), n);
    expect("gelu", [](double a, double) { return a * std::erfc(-a / std::sqrt(2)) / 2; });
    backend.activate(Nonlinearity::kGeluTanh, x.data(), out.data(), n);
    expect("gelu by tanh", [](double a, double) {
      return a * (1 + std::tanh(std::sqrt(2 / M_PI) * (a + 0.044715 * a * a * a))) / 2;
    });
    backend.activate(Nonlinearity::kTanh, x.data(), out.data(), n);
    expect("tanh", [](double a, double) { return std::tanh(a); });

    double mean = 0, variance = 0;
    for (double value : x) mean += value / n;
    for (double value : x) variance += (value - mean) * (value - mean) / n;
    backend.layer_norm(x.data(), y.data(), y.data(), 1e-5f, out.data(), n);
    expect("layer_norm",
           [=](double a, double b) { return (a - mean) / std::sqrt(variance + 1e-5) * b + b; });

    Floats taps(2 * n, 0.5f);
    std::fill_n(taps.begin(), n, 2.0f);
    const float* window[] = {x.data(), y.data()};
    backend.convolve(window, taps.data(), 2, out.data(), n);
    expect("convolve", [](double a, double b) { return 2 * a + b / 2; });
  });
}

TEST(reductions_match_the_reference) {
  for_each_row([](const kernels::Backend& backend, Floats x, const Floats&) {
    const int n = x.size();
    const float highest = *std::max_element(x.begin(), x.end());
    CHECK(backend.maximum(x.data(), n) == highest, backend.name);

    Floats weights(n);
    const float total = backend.exponentiate(x.data(), highest, 0.5f, weights.data(), n);
    double squares = 0, expected_total = 0;
    for (int i = 0; i < n; ++i) {
      const double expected = std::exp((x[i] - highest) / 2.0);
      CHECK(near(weights[i], expected, 1e-6 * expected + 1e-29), backend.name, ' ', x[i] - highest);
      squares += double{x[i]} * x[i];
      expected_total += expected;
    }
    CHECK(near(total, expected_total, 1e-5 * expected_total), backend.name);
    CHECK(near(backend.sum_of_squares(x.data(), n), squares, 1e-5 * squares), backend.name);

    x[n / 2] = NAN;
    CHECK(std::isnan(backend.maximum(x.data(), n)), backend.name);
  });
}

// Rounding to a double first would put these sums exactly between two floats.
TEST(a_multiply_add_rounds_once) {
  const float scale = 1 + 0x1p-23f, almost_one = 1 - 0x1p-23f;
  const Floats x{1 + 0x1p-23f, -1 - 0x1p-23f, 1 + 0x3p-23f, 3};
  const Floats y{almost_one * 0x1p-24f, -almost_one * 0x1p-24f, -almost_one * 0x1p-24f, 1};
  for (const kernels::Backend* backend : kernels::supported()) {
    Floats out(x.size());
    backend->add_scaled(x.data(), y.data(), scale, out.data(), x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      CHECK(out[i] == std::fma(y[i], scale, x[i]), backend->name, ' ', i);
    }
    const float denormal = 0x1p-127f + 0x1p-149f, tiny = almost_one * 0x1p-75f;
    backend->add_scaled(&denormal, &tiny, scale * 0x1p-75f, out.data(), 1);
    CHECK(out[0] == std::fma(tiny, scale * 0x1p-75f, denormal), backend->name);
  }
}

}  // namespace
}  // namespace edge0::test
