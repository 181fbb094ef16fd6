// Each product kernel against GGML's own decoding of the weights, summed in doubles.
#include <algorithm>
#include <cstring>
#include <functional>
#include <tuple>

#include "base/arithmetic.h"
#include "check.h"
#include "kernels/kernels.h"

namespace edge0::test {
namespace {

using Floats = std::vector<float>;

struct alignas(64) Line {
  std::byte bytes[64];
};

struct Case {
  const kernels::Backend& backend;
  ggml_type type;
  int rows, columns;
  bool interleaved = false;
  std::vector<std::byte> weights{};  // exactly as large as needed, for the address sanitizer

  size_t row_bytes() const { return ggml_row_size(type, columns); }

  bool is_grid() const {
    const std::string name = ggml_type_name(type);
    return name.find("iq") == 0 && name < "iq4";
  }

  void quantize(const Floats& values) {
    weights.resize(rows * row_bytes());
    if (!is_grid()) {
      ggml_quantize_chunk(type, values.data(), weights.data(), 0, rows, columns, nullptr);
      return;
    }
    // These take seconds to set up for quantizing. Any bytes that decode to usual values will do.
    Floats block(ggml_blck_size(type));
    for (size_t at = 0; at < weights.size(); at += ggml_type_size(type)) {
      do {
        std::generate_n(&weights[at], ggml_type_size(type), [] { return std::byte(seeded()); });
        ggml_get_type_traits(type)->to_float(&weights[at], block.data(), block.size());
      } while (!(std::abs(block[0]) > 1e-3f && std::abs(block[0]) < 10));
    }
  }

  Floats decoded() const {
    Floats values(rows * columns);
    if (type == GGML_TYPE_F32) {
      std::memcpy(values.data(), weights.data(), weights.size());
    } else {
      ggml_get_type_traits(type)->to_float(weights.data(), values.data(), values.size());
    }
    return values;
  }

  std::vector<std::byte> laid_out() const {
    const kernels::ProductKernel& kernel = *backend.product(type);
    std::vector<std::byte> matrix = weights;
    for (int row = 0; interleaved && row + kernel.tile_rows <= rows; row += kernel.tile_rows) {
      kernel.interleave({matrix.data(), row_bytes(), rows}, row, &weights[row * row_bytes()]);
    }
    return matrix;
  }

  // [input][row], in calls of `parts` parts
  Floats multiply(const float* inputs, int count, int parts = 1000) const {
    const kernels::ProductKernel& kernel = *backend.product(type);
    std::vector<Floats> encoded(count, Floats(kernel.encoded_bytes(columns) / sizeof(float)));
    Floats outputs(count * rows);
    std::vector<const std::byte*> input_rows;
    std::vector<float*> output_rows;
    for (int i = 0; i < count; ++i) {
      kernel.encode(inputs + i * columns, encoded[i].data(), columns);
      input_rows.push_back(reinterpret_cast<const std::byte*>(encoded[i].data()));
      output_rows.push_back(&outputs[i * rows]);
    }
    std::vector<Line> scratch(divide_up(kernel.scratch_bytes(columns), sizeof(Line)));
    const std::vector<std::byte> matrix = laid_out();
    for (int part = 0; part * kernels::kPartRows < rows; part += parts) {
      kernel.multiply({matrix.data(), interleaved, row_bytes(), rows, columns, input_rows.data(),
                       output_rows.data(), count, part, part + parts,
                       reinterpret_cast<std::byte*>(scratch.data())});
    }
    return outputs;
  }

  // Inputs that survive the encoding exactly: whole numbers that reach 127 in every block.
  Floats exact_inputs(int count, const std::function<int()>& draw) const {
    Floats inputs(count * columns);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int value = draw();
      inputs[i] = (i % columns % 32 == 5 ? (value < 0 ? -127 : 127) : value) * 0.25f;
    }
    return inputs;
  }

  void check(const Floats& inputs, double tolerance) const {
    const int count = inputs.size() / columns;
    const Floats plain = decoded(), outputs = multiply(inputs.data(), count);
    for (int i = 0; i < count * rows; ++i) {
      double sum = 0, magnitude = 0;
      for (int c = 0; c < columns; ++c) {
        const double term = double{plain[i % rows * columns + c]} * inputs[i / rows * columns + c];
        sum += term;
        magnitude += std::abs(term);
      }
      CHECK(near(outputs[i], sum, tolerance * magnitude), backend.name, ' ', ggml_type_name(type),
            ' ', rows, 'x', columns, " output ", i, ": ", outputs[i], " for ", sum);
    }
  }
};

void for_each_case(const std::function<void(Case&)>& visit) {
  for (const kernels::Backend* backend : kernels::supported()) {
    for (int i = 0; i < GGML_TYPE_COUNT; ++i) {
      const auto type = static_cast<ggml_type>(i);
      if (!backend->product(type) || type == GGML_TYPE_I16) continue;  // strips are in no file
      const int block = ggml_blck_size(type);
      const bool interleaves = backend->product(type)->interleave;
      const int past_a_run = block == 32 ? 9 : 1;  // a kernel interleaves 256 columns at a time
      for (const auto& [rows, blocks, interleaved] : {std::tuple(1, 1, true),
                                                      {19, 3, false},
                                                      {19, past_a_run, true},
                                                      {64, 2, true},
                                                      {87, 1, true},
                                                      {165, 1, false}}) {
        Case shape{*backend, type, rows, block == 1 ? 19 * blocks : block * blocks,
                   interleaved && interleaves};
        shape.quantize(normal_values(shape.rows * shape.columns));
        visit(shape);
      }
      if (block > 1) continue;
      for (int columns : {24, 136}) {
        Case whole_vectors{*backend, type, 40, columns};
        whole_vectors.quantize(normal_values(whole_vectors.rows * columns));
        visit(whole_vectors);
      }
    }
  }
}

int any_byte() { return static_cast<int>(seeded() % 255) - 127; }

TEST(products_match_the_reference) {
  for_each_case([](Case& c) {
    for (int count : {1, 3, 5, 6, 11, 16, 41, 83}) c.check(c.exact_inputs(count, any_byte), 2e-6);
    c.check(normal_values(2 * c.columns, 30), 1e-2);
  });
}

TEST(extreme_weights_and_inputs_do_not_overflow) {
  for_each_case([](Case& c) {
    if (!ggml_is_quantized(c.type) || c.type == GGML_TYPE_IQ1_M) return;  // its d is spread out
    const size_t block_bytes = ggml_type_size(c.type);
    const bool factors_last =
        c.type == GGML_TYPE_Q2_K || c.type == GGML_TYPE_Q3_K || c.type == GGML_TYPE_Q6_K;
    for (int filling : {0x00, 0xff, 0x80, 0x7f}) {
      // Everything but the four bytes that hold the block's halves.
      for (size_t at = 0; at < c.weights.size(); at += block_bytes) {
        std::memset(&c.weights[at + (factors_last ? 0 : 4)], filling, block_bytes - 4);
      }
      for (int value : {127, -127}) {
        for (int count : {1, 9, 17})
          c.check(c.exact_inputs(count, [value] { return value; }), 1e-4);
      }
    }
  });
}

TEST(an_output_does_not_depend_on_its_companions) {
  for_each_case([](Case& c) {
    constexpr int kCount = 37;
    const Floats inputs = normal_values(kCount * c.columns);
    const Floats together = c.multiply(inputs.data(), kCount);
    for (int count : {1, 2, 7, 10, 16}) {
      const int first = kCount - count;
      const Floats apart = c.multiply(&inputs[first * c.columns], count, /*parts=*/1);
      CHECK(std::equal(apart.begin(), apart.end(), &together[first * c.rows]), c.backend.name, ' ',
            ggml_type_name(c.type));
    }
  });
}

TEST(interleaved_rows_can_be_restored) {
  for_each_case([](Case& c) {
    if (!c.interleaved) return;
    const kernels::ProductKernel& kernel = *c.backend.product(c.type);
    std::vector<std::byte> matrix = c.laid_out(), restored = matrix;
    for (int row = 0; row < c.rows - c.rows % kernel.tile_rows; ++row) {
      kernel.restore_row({matrix.data(), c.row_bytes(), c.rows}, row,
                         &restored[row * c.row_bytes()]);
    }
    CHECK(restored == c.weights, c.backend.name, ' ', ggml_type_name(c.type));
  });
}

TEST(zero_tiny_and_broken_inputs_keep_their_meaning) {
  for_each_case([](Case& c) {
    Floats inputs(3 * c.columns);
    inputs[c.columns + 1] = 1e-42f;
    inputs[2 * c.columns + 1] = NAN;
    const Floats outputs = c.multiply(inputs.data(), 3);
    CHECK(outputs[0] == 0 && near(outputs[c.rows], 0, 1e-30) && std::isnan(outputs[2 * c.rows]),
          c.backend.name, ' ', ggml_type_name(c.type));
  });
}

}  // namespace
}  // namespace edge0::test
