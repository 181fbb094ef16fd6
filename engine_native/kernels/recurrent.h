// Recurrences, a token at a time, so that any chunking gives the same bits:
//   state = decay * state;  state += key x change;  output = query . state
// In the delta rule, change = rate * (value - key . state). In a state space, it is rate * value.
#pragma once

#include "kernels/kernels.h"
#include "kernels/vector_math.h"

namespace edge0::kernels {
namespace {

// Sums row(i) * factors[i] over a strip's rows, in interleaved parts that hide the latency.
template <class Row>
EDGE0_INLINE void weigh_strip(const float* factors, int rows, F32* totals, Row row) {
  constexpr int kParts = 4, kVectors = kHeadMultiple / kLanes;
  F32 parts[kParts][kVectors] = {};
  for (int first = 0; first < rows; first += kParts) {
    EDGE0_UNROLL
    for (int p = 0; p < kParts; ++p) {
      EDGE0_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        parts[p][v] = fma(row(first + p, v), splat(factors[first + p]), parts[p][v]);
      }
    }
  }
  for (int v = 0; v < kVectors; ++v) {
    totals[v] = (parts[0][v] + parts[1][v]) + (parts[2][v] + parts[3][v]);
  }
}

// A strip of the state's columns is independent of the others, and small enough to stay cached.
template <Rule kRule>
__attribute__((flatten)) void recur_by(const Recurrence job) {
  constexpr int kVectors = kHeadMultiple / kLanes;
  for (int column = 0; column < job.value_size; column += kHeadMultiple) {
    float* strip = job.state + column * job.key_size;
    const auto cell = [strip](int i, int v) { return strip + i * kHeadMultiple + v * kLanes; };
    for (int t = 0; t < job.count; ++t) {
      const float* key = job.keys + t * job.key_stride;
      const float* value = job.values + t * job.value_stride + column;
      const F32 decay = splat(kRule == Rule::kDeltaByChannel ? 1 : job.decays[t]);
      F32 recalled[kVectors] = {}, change[kVectors], output[kVectors];
      if constexpr (kRule == Rule::kDelta) {
        weigh_strip(key, job.key_size, recalled,
                    [&](int i, int v) { return load<F32>(cell(i, v)); });
      } else if constexpr (kRule == Rule::kDeltaByChannel) {
        weigh_strip(key, job.key_size, recalled, [&](int i, int v) {
          const F32 decayed = load<F32>(cell(i, v)) * job.decays[t * job.key_size + i];
          store(cell(i, v), decayed);
          return decayed;
        });
      }
      for (int v = 0; v < kVectors; ++v) {
        change[v] = (load<F32>(value + v * kLanes) - recalled[v] * decay) * job.rates[t];
      }
      weigh_strip(job.queries + t * job.key_stride, job.key_size, output, [&](int i, int v) {
        const F32 updated = fma(splat(key[i]), change[v], load<F32>(cell(i, v)) * decay);
        store(cell(i, v), updated);
        return updated;
      });
      std::memcpy(job.outputs + t * job.output_stride + column, output, sizeof output);
    }
  }
}

inline void recur(Rule rule, const Recurrence& job) {
  switch (rule) {
    case Rule::kDelta:
      return recur_by<Rule::kDelta>(job);
    case Rule::kDeltaByChannel:
      return recur_by<Rule::kDeltaByChannel>(job);
    case Rule::kStateSpace:
      return recur_by<Rule::kStateSpace>(job);
  }
}

inline void convolve(const float* const* window, const float* taps, int tap_count, float* out,
                     int n) {
  for_each_stretch(n, [&](Stretch s) {
    F32 sum{};
    for (int t = 0; t < tap_count; ++t) sum = fma(s.read(taps + t * n), s.read(window[t]), sum);
    s.write(out, sum);
  });
}

}  // namespace
}  // namespace edge0::kernels
