// Attention with a running softmax. Spans and blocks are aligned to absolute positions, and one
// that a query cannot see adds an exact zero, so a query's result does not depend on its
// companions.
#pragma once

#include "kernels/kernels.h"
#include "kernels/vector_math.h"

namespace edge0::kernels {
namespace {

// Finite values stay finite as halves. The others become NaN, which reaches the logits.
EDGE0_INLINE F32 within_half_range(F32 values) {
  const F32 clamped = values > -65504.0f ? min(values, splat(65504.0f)) : splat(-65504.0f);
  return values * 0.0f == 0.0f ? clamped : splat(__builtin_nanf(""));
}

inline void store_key_value(const Spans& spans, int head_size, int position, const float* key,
                            const float* value) {
  uint16_t* span = spans[position / kSpan];
  uint16_t* keys = span + position % kSpan;
  uint16_t* values = span + (kSpan + position % kSpan) * head_size;
  for (int i = 0; i < head_size; i += kLanes) {
    uint16_t halves[kLanes];
    store_halves(halves, within_half_range(load<F32>(key + i)));
    for (int lane = 0; lane < kLanes; ++lane) keys[(i + lane) * kSpan] = halves[lane];
    if (value) store_halves(values + i, within_half_range(load<F32>(value + i)));
  }
}

// Asks for the next span at the pace at which this one is read.
struct ReadAhead {
  // Four are fastest on a Zen 3, and a tenth slower than one or two on a Zen 5.
  static constexpr unsigned kStreams = kLanes == 16 ? 2 : 4;

  const uint16_t* span;  // null: nothing
  unsigned span_bytes;
  unsigned done = 0;

  template <unsigned kBytes>
  EDGE0_INLINE void advance() {
    for (unsigned at = 0; span && at < kBytes; at += kCacheLine) {
      const unsigned line = (done + at) / kCacheLine;
      prefetch<kCacheLine>(
          span, line % kStreams * (span_bytes / kStreams) + line / kStreams * kCacheLine);
    }
    done += kBytes;
  }
};

// out[q][c] += sum over i < depth of factors[q][i] * halves[i][c], for c < width.
template <int kQueries>
__attribute__((noinline, flatten)) void add_half_products(const float* factors, int factor_stride,
                                                          const uint16_t* halves, int depth,
                                                          int width, float* out, int out_stride,
                                                          ReadAhead ahead) {
  // The sums fill the registers. More queries make each conversion from half go further.
  for_each_tile<(kQueries > 2 ? kRegisters / 8 : 4)>(width / kLanes, [&](int first, auto vectors) {
    constexpr int kVectors = vectors;
    F32 sums[kQueries][kVectors];
    EDGE0_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      EDGE0_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[q][v] = load<F32>(out + q * out_stride + (first + v) * kLanes);
    }
    for (int i = 0; i < depth; ++i) {
      const uint16_t* row = halves + i * width + first * kLanes;
      ahead.advance<kVectors * kLanes * 2>();
      F32 cached[kVectors];
      EDGE0_UNROLL
      for (int v = 0; v < kVectors; ++v) cached[v] = load_halves(row + v * kLanes);
      EDGE0_UNROLL
      for (int q = 0; q < kQueries; ++q) {
        const F32 factor = splat(factors[q * factor_stride + i]);
        EDGE0_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[q][v] = fma(factor, cached[v], sums[q][v]);
      }
    }
    EDGE0_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      EDGE0_UNROLL
      for (int v = 0; v < kVectors; ++v)
        store(out + q * out_stride + (first + v) * kLanes, sums[q][v]);
    }
  });
}

struct RunningSoftmax {
  WideSum<kSumLanes> total;
  float peak = -1e30f;

  // Turns a span's scores into weights, of which only `from` to `to` are seen, and rescales
  // `output` if the peak has moved.
  EDGE0_INLINE void add(float* scores, int from, int to, float* output, int head_size) {
    F32 peaks = splat(peak);
    for (int i = 0; i < kSpan; i += kLanes) {
      F32 seen = load<F32>(scores + i);
      if (from > 0 || to < kSpan - 1) {
        const I32 index = lane_indexes() + i;
        seen = ((index >= from) & (index <= to)) ? seen : splat(-kInfinity);
        store(scores + i, seen);
      }
      peaks = max(peaks, seen);
    }
    if (const float highest = max_lane(peaks); highest > peak) {
      const F32 factor = exp(splat(peak - highest));
      for (int i = 0; i < head_size; i += kLanes) store(output + i, load<F32>(output + i) * factor);
      for (F32& part : total.parts) part *= factor;
      peak = highest;
    }
    for (int first = 0; first < kSpan; first += kSumLanes) {
      EDGE0_UNROLL
      for (int part = 0; part < kSumLanes / kLanes; ++part) {
        float* own = scores + first + part * kLanes;
        const F32 weights = exp(load<F32>(own) - peak);
        store(own, weights);
        total.parts[part] += weights;
      }
    }
  }
};

// The first `size` channels of a span's keys, as half[kSpan][size].
inline const uint16_t* latent_values(const uint16_t* keys, int size, uint16_t* values) {
  constexpr size_t kChannelBytes = kSpan * sizeof(uint16_t);
  for (int channel = 0; channel < size; channel += 2 * kLanes) {
    for (int position = 0; position < kSpan; position += 8) {
      // A word holds two positions of one channel, and becomes two channels of one position.
      const auto* from = reinterpret_cast<const std::byte*>(keys + channel * kSpan + position);
      const Words even = load_transposed(from, 2 * kChannelBytes);
      const Words odd = load_transposed(from + kChannelBytes, 2 * kChannelBytes);
      EDGE0_UNROLL
      for (int i = 0; i < 4; ++i) {
        uint16_t* to = values + (position + 2 * i) * size + channel;
        store(to, (U32(even[i]) & 0xffff) | (U32(odd[i]) << 16));
        store(to + size, (U32(even[i]) >> 16) | (U32(odd[i]) & 0xffff0000));
      }
    }
  }
  return values;
}

inline void attend_block(const Attention& job, int block, float* partials) {
  constexpr int kSpans = kBlockPositions / kSpan;
  const int key_size = job.head_size, size = job.latent_size ? job.latent_size : key_size;
  const int stride = partial_floats(size);
  const unsigned key_bytes = sizeof(uint16_t) * kSpan * key_size;
  const unsigned span_bytes = job.latent_size ? key_bytes : 2 * key_bytes;
  RunningSoftmax softmax[kMaxQueries];
  std::memset(partials, 0, sizeof(float) * job.count * stride);

  const int earliest = job.positions[0] - lesser(job.positions[0], job.window - 1);
  const int last = job.positions[job.count - 1] / kSpan;
  const int end = lesser(last + 1, (block + 1) * kSpans);
  for (int span = greater(earliest / kSpan, block * kSpans); span < end; ++span) {
    const uint16_t* keys = job.spans[span];
    const uint16_t* values =
        job.latent_size ? latent_values(keys, size, job.scratch) : keys + kSpan * size;
    for_each_tile<6>(job.count, [&](int first, auto queries) {
      constexpr int kQueries = queries;
      const int depth = lesser(job.positions[first + kQueries - 1] - span * kSpan + 1, kSpan);
      if (depth <= 0) return;
      // Only the first queries find the span outside the processor's cache.
      ReadAhead ahead{first == 0 && span < last ? job.spans[span + 1] : nullptr, span_bytes};
      float* outputs = partials + first * stride;
      alignas(kCacheLine) float scores[kQueries][kSpan] = {};
      add_half_products<kQueries>(job.queries + first * key_size, key_size, keys, key_size, kSpan,
                                  scores[0], kSpan, ahead);
      for (int q = 0; q < kQueries; ++q) {
        const int own = job.positions[first + q] - span * kSpan;
        softmax[first + q].add(scores[q], own - job.window + 1, own, outputs + q * stride, size);
      }
      ahead.done = key_bytes;
      if (job.latent_size) ahead.span = nullptr;
      add_half_products<kQueries>(scores[0], kSpan, values, depth, size, outputs, stride, ahead);
    });
  }

  for (int q = 0; q < job.count; ++q) {
    partials[q * stride + size + kPeak] = softmax[q].peak;
    partials[q * stride + size + kTotal] = softmax[q].total.total();
  }
}

inline void merge_partials(float* merged, const float* next, int count, int size) {
  for (int q = 0; q < count; ++q, merged += partial_floats(size), next += partial_floats(size)) {
    const float peak = greater(merged[size + kPeak], next[size + kPeak]);
    const F32 own_share = exp(splat(merged[size + kPeak] - peak));
    const F32 next_share = exp(splat(next[size + kPeak] - peak));
    for (int i = 0; i < size; i += kLanes) {
      store(merged + i, fma(load<F32>(next + i), next_share, load<F32>(merged + i) * own_share));
    }
    merged[size + kPeak] = peak;
    merged[size + kTotal] =
        merged[size + kTotal] * own_share[0] + next[size + kTotal] * next_share[0];
  }
}

inline void finish_partial(const float* merged, int size, float* output) {
  const float inverse = 1 / merged[size + kTotal];
  // Adding zero clears the sign of a zero, as merging an unseen block would have.
  for (int i = 0; i < size; i += kLanes) store(output + i, load<F32>(merged + i) * inverse + 0.0f);
}

}  // namespace
}  // namespace edge0::kernels
