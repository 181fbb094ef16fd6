// Attention and the recurrences against their definitions, in doubles.
#include <algorithm>
#include <numeric>
#include <tuple>

#include "check.h"
#include "kernels/kernels.h"

namespace edge0::test {
namespace {

using Floats = std::vector<float>;

double as_half(float value) { return ggml_fp16_to_fp32(ggml_fp32_to_fp16(value)); }

struct Head {
  static constexpr int kSpans = 10, kLength = kSpans * kernels::kSpan;

  const kernels::Backend& backend;
  int size, window;
  int latent = 0;
  int value_size = latent ? latent : size;
  Floats keys = normal_values(kLength * size), values = normal_values(kLength * size);
  std::vector<uint16_t> cache = std::vector<uint16_t>(2 * kLength * size);
  std::byte* pages[kSpans] = {span(2), span(0), span(1), span(9), span(4),
                              span(3), span(8), span(5), span(7), span(6)};
  kernels::Spans spans{pages, 0, 0};

  std::byte* span(int index) {
    return reinterpret_cast<std::byte*>(&cache[index * 2 * kernels::kSpan * size]);
  }

  void store(int position) {
    backend.store_key_value(spans, size, position, &keys[position * size],
                            latent ? nullptr : &values[position * size]);
  }

  Floats attend(const float* queries, const int* positions, int count) const {
    Floats outputs(count * value_size);
    std::vector<uint16_t> scratch(kernels::kSpan * latent);
    const kernels::Attention job{spans,     size,  window, queries,
                                 positions, count, latent, scratch.data()};
    const int stride = kernels::partial_floats(value_size);
    Floats merged(count * stride), next(count * stride);
    int block = std::max(0, positions[0] - window + 1) / kernels::kBlockPositions;
    backend.attend_block(job, block, merged.data());
    while (++block <= positions[count - 1] / kernels::kBlockPositions) {
      backend.attend_block(job, block, next.data());
      backend.merge_partials(merged.data(), next.data(), count, value_size);
    }
    for (int q = 0; q < count; ++q)
      backend.finish_partial(&merged[q * stride], value_size, &outputs[q * value_size]);
    return outputs;
  }

  std::vector<double> expected(const float* query, int position) const {
    const int first = std::max(0, position - window + 1);
    std::vector<double> scores(position + 1 - first), output(size);
    for (size_t i = 0; i < scores.size() * size; ++i) {
      scores[i / size] += query[i % size] * as_half(keys[first * size + i]);
    }
    const double peak = *std::max_element(scores.begin(), scores.end());
    for (double& score : scores) score = std::exp(score - peak);
    const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
    for (size_t i = 0; i < scores.size() * size; ++i) {
      output[i % size] +=
          scores[i / size] / total * as_half((latent ? keys : values)[first * size + i]);
    }
    return output;
  }
};

TEST(attention_matches_the_reference_alone_and_together) {
  const std::vector<int> positions{0,   0,   1,   62,  63,  64,  65,  127, 128,
                                   150, 255, 256, 300, 511, 512, 600, 600};
  for (const kernels::Backend* backend : kernels::supported()) {
    for (const auto& [size, window, sharpness, latent] : {std::tuple(16, 1000, 0.3f, 0),
                                                          {48, 5, 0.3f, 0},
                                                          {64, 70, 20.0f, 0},
                                                          {144, 1000, 0.1f, 0},
                                                          {112, 1000, 0.1f, 96}}) {
      Head head{*backend, size, window, latent};
      // What an abandoned step may have left beyond the end.
      std::fill(head.keys.begin() + 601 * size, head.keys.end(), NAN);
      std::fill(head.values.begin() + 601 * size, head.values.end(), INFINITY);
      for (int position = 0; position < head.kLength; ++position) head.store(position);
      const Floats queries = normal_values(positions.size() * size, sharpness);
      const Floats together = head.attend(queries.data(), positions.data(), positions.size());
      for (size_t q = 0; q < positions.size(); ++q) {
        const Floats alone = head.attend(&queries[q * size], &positions[q], 1);
        const auto expected = head.expected(&queries[q * size], positions[q]);
        for (int i = 0; i < head.value_size; ++i) {
          CHECK(near(alone[i], expected[i], 2e-4), backend->name, " size ", size, " query ", q);
          CHECK(alone[i] == together[q * head.value_size + i], backend->name, " size ", size,
                " query ", q);
        }
      }
    }
  }
}

TEST(a_key_or_value_that_is_not_finite_reaches_those_who_see_it) {
  for (const kernels::Backend* backend : kernels::supported()) {
    for (Floats Head::* damaged : {&Head::keys, &Head::values}) {
      for (float damage : {NAN, INFINITY}) {
        Head head{*backend, 16, 1000};
        (head.*damaged)[70 * head.size] = damage;
        for (int position = 0; position < head.kLength; ++position) head.store(position);
        const Floats query = normal_values(head.size);
        for (int position : {69, 70, 150, 600}) {
          const float output = head.attend(query.data(), &position, 1)[0];
          CHECK(std::isnan(output) == (position >= 70), backend->name, " at ", position);
        }
      }
    }
  }
}

TEST(cached_values_round_to_the_nearest_half) {
  for (const kernels::Backend* backend : kernels::supported()) {
    Head head{*backend, 16, 1000};
    // Halfway between two halves, and the floats on either side, among denormal and normal ones.
    for (int i = 0; i < head.size; ++i) {
      const float halfway = (i < 9 ? 2.5f + i / 3 : 1024.5f + i / 3) * 0x1p-24f;
      head.values[i] = i % 3 == 0 ? halfway : std::nextafter(halfway, i % 3 == 1 ? 0.0f : 1.0f);
    }
    head.store(0);
    const int position = 0;
    const Floats output = head.attend(normal_values(head.size).data(), &position, 1);
    for (int i = 0; i < head.size; ++i)
      CHECK(output[i] == as_half(head.values[i]), backend->name, ' ', i);
  }
}

void check_recurrence(const kernels::Backend& backend, kernels::Rule rule) {
  constexpr int kKeys = 48, kValues = 32, kCount = 9, kStride = 50;
  const Floats queries = normal_values(kCount * kStride),
               keys = normal_values(kCount * kStride, 0.15f);
  const Floats values = normal_values(kCount * kStride);
  const Floats rates{0.5f, 1, 0, 0.3f, 0.9f, 0.1f, 1, 0.5f, 0.6f};
  const Floats some_decays{0.9f, 1, 0.5f, 0.99f, 0, 0.7f, 1, 1e-20f, 0.8f, 0.6f, 0.95f};
  Floats decays(kCount * kKeys);
  for (size_t i = 0; i < decays.size(); ++i) decays[i] = some_decays[i % some_decays.size()];

  Floats state(kKeys * kValues), outputs(kCount * kValues);
  backend.recur(rule,
                {state.data(), kKeys, kValues, queries.data(), keys.data(), kStride, values.data(),
                 kStride, decays.data(), rates.data(), kCount, outputs.data(), kValues});
  for (int column = 0; column < kValues; ++column) {
    std::vector<double> memory(kKeys);
    for (int t = 0; t < kCount; ++t) {
      for (int i = 0; i < kKeys; ++i)
        memory[i] *= decays[rule == kernels::Rule::kDeltaByChannel ? t * kKeys + i : t];
      const float* key = &keys[t * kStride];
      double change = values[t * kStride + column];
      if (rule != kernels::Rule::kStateSpace)
        change -= std::inner_product(memory.begin(), memory.end(), key, 0.0);
      for (int i = 0; i < kKeys; ++i) memory[i] += key[i] * rates[t] * change;
      const double output =
          std::inner_product(memory.begin(), memory.end(), &queries[t * kStride], 0.0);
      CHECK(near(outputs[t * kValues + column], output, 1e-5), backend.name, " token ", t);
    }
  }
}

TEST(recurrences_match_the_reference) {
  using kernels::Rule;
  for (const kernels::Backend* backend : kernels::supported()) {
    for (Rule rule : {Rule::kDelta, Rule::kDeltaByChannel, Rule::kStateSpace})
      check_recurrence(*backend, rule);
  }
}

}  // namespace
}  // namespace edge0::test
