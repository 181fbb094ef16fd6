// The CPU's arithmetic, as a table of functions for each vector back end.
//
// Every output value has one summation order. It depends neither on how many inputs or weight rows
// a call covers, nor on how callers split the work, nor on the back end, which is what makes output
// repeat bit for bit.
#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/nonlinearity.h"

namespace edge0::kernels {

// Callers share out a product in parts of this many rows. Which rows make a part is up to the
// kernel, and is the same for all calls with the same matrix and count.
constexpr int kPartRows = 16;
// A call takes at most this many inputs.
constexpr int kMostInputs = 288;

// outputs[i][r] = weights[r] . inputs[i], for the rows r of some parts
struct Product {
  const std::byte* weights;
  bool interleaved;  // its whole tiles are; else all rows lie as in the file
  size_t row_bytes;
  int rows;
  int columns;
  const std::byte* const* inputs;  // each one encoded by the same ProductKernel
  float* const* outputs;
  int count;
  int first_part, end_part;
  std::byte* scratch;  // the kernel's scratch_bytes, aligned to 64
};

struct Matrix {
  const std::byte* data;
  size_t row_bytes;
  int rows;
};

struct ProductKernel {
  size_t (*encoded_bytes)(int columns);
  void (*encode)(const float* values, void* encoded, int64_t columns);
  size_t (*scratch_bytes)(int columns);
  void (*multiply)(const Product&);
  int tile_rows;  // a matrix with fewer rows takes as long
  // Many inputs run fastest in a multiple of this, and in calls of this many parts.
  int input_multiple = 6;
  int batch_parts = 1;
  // If given, `multiply` is fastest once `interleave` has put each whole tile of tile_rows rows
  // into the matrix. The rows that are left over stay as they are.
  void (*interleave)(const Matrix&, int first_row, const std::byte* rows) = nullptr;
  void (*restore_row)(const Matrix&, int index, std::byte* row) = nullptr;
};

// A span holds one head's keys for kSpan positions as half[head_size][kSpan], then their values as
// half[kSpan][head_size]. A latent head has only the keys, which begin with the values.
constexpr int kSpan = 64;
// Head sizes are multiples of this, the widest vector.
constexpr int kHeadMultiple = 16;

// One head's spans. Each lies at the same offset in a page of its own.
struct Spans {
  std::byte* const* pages;
  int first;  // the number of the span in pages[0]
  size_t offset;

  uint16_t* operator[](int span) const {
    return reinterpret_cast<uint16_t*>(pages[span - first] + offset);
  }
};

// Attention takes positions in blocks of this many, each on its own, and merges their results in
// order. So threads can share out the blocks without changing a bit.
constexpr int kBlockPositions = 4 * kSpan;

// A query's result over some blocks: head_size weighted sums, the highest score, the total weight.
constexpr int partial_floats(int head_size) { return head_size + kHeadMultiple; }
// Where it keeps the last two, after its sums.
constexpr int kPeak = 0, kTotal = 1;

// Causal attention of some queries over one head's spans.
struct Attention {
  Spans spans;
  int head_size;
  int window;                   // how many positions a query sees, its own included
  const float* queries;         // [count][head_size], already scaled
  const int* positions;         // [count], ascending
  int count;                    // at most kMaxQueries
  int latent_size = 0;          // of a latent head's values, a multiple of kLatentMultiple
  uint16_t* scratch = nullptr;  // for a span of those
};
constexpr int kMaxQueries = 48;
constexpr int kLatentMultiple = 2 * kHeadMultiple;

enum class Rule { kDelta, kDeltaByChannel, kStateSpace };

// One head of a recurrent layer, over consecutive tokens.
struct Recurrence {
  // [value_size / kHeadMultiple][key_size][kHeadMultiple], updated in place
  float* state;
  int key_size;
  int value_size;
  const float *queries, *keys;
  size_t key_stride;  // floats between tokens
  const float* values;
  size_t value_stride;
  const float* decays;  // [count], or by channel [count][key_size]
  const float* rates;   // [count]
  int count;
  float* outputs;
  size_t output_stride;
};

struct Backend {
  const char* name;
  // Null for a weight type that has no kernel of ours.
  const ProductKernel* (*product)(ggml_type);

  // `value` is null for a latent head.
  void (*store_key_value)(const Spans& spans, int head_size, int position, const float* key,
                          const float* value);
  // Both write a partial for each query. The first block's are the start of the merged ones.
  void (*attend_block)(const Attention&, int block, float* partials);
  void (*merge_partials)(float* merged, const float* next, int count, int head_size);
  void (*finish_partial)(const float* merged, int head_size, float* output);
  void (*recur)(Rule, const Recurrence&);
  // out = the sum over t of taps[t] * window[t], for `tap_count` rows of n values each
  void (*convolve)(const float* const* window, const float* taps, int tap_count, float* out, int n);

  // In the rest, `out` may be one of the inputs.
  float (*sum_of_squares)(const float* x, int n);
  float (*maximum)(const float* x, int n);  // NaN if any value is
  void (*scaled_product)(const float* x, const float* y, float scale, float* out, int n);
  void (*add_scaled)(const float* x, const float* y, float y_scale, float* out, int n);
  void (*gate)(Gating, const float* x, const float* gates, float* out, int n);
  void (*activate)(Nonlinearity, const float* x, float* out, int n);
  // out = (x - mean) / deviation * weight + bias
  void (*layer_norm)(const float* x, const float* weight, const float* bias, float epsilon,
                     float* out, int n);
  // out = exp((x - shift) * scale); returns the sum.
  float (*exponentiate)(const float* x, float shift, float scale, float* out, int n);
};

// The back ends that this processor runs, the fastest first.
std::vector<const Backend*> supported();
const Backend& best();
// Null unless this processor runs it.
const Backend* find(std::string_view name);

}  // namespace edge0::kernels
