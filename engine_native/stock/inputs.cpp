// What changes between steps of one shape. It lies in one block, which goes to the device at once.
#include <cmath>
#include <numeric>

#include "arithmetic.h"
#include "stock/lowering.h"

namespace edge0::stock {
namespace {

template <class T>
void fill_positions(const Step& step, T* out) {
  for (const Segment& segment : step.segments) {
    std::iota(out + segment.first_row, out + segment.first_row + segment.rows, segment.position);
  }
}

void fill_mask(const Segment& segment, int span, int window, ggml_fp16_t* row) {
  const ggml_fp16_t hidden = ggml_fp32_to_fp16(-INFINITY);
  for (int end = segment.position + 1; end <= segment.position + segment.rows; ++end, row += span) {
    const int first = window > 0 ? std::max(0, end - window) : 0;
    std::fill(row, row + first, hidden);
    std::fill(row + first, row + end, 0);
    std::fill(row + end, row + span, hidden);
  }
}

}  // namespace

int span_of(const Layout& layout, const Segment& segment) {
  return std::min(layout.capacity, round_up(segment.position + segment.rows, kSpanUnit));
}

template <class T, class Fill>
ggml_tensor* Lowering::input(InputKey key, ggml_type type, int64_t columns, int64_t rows,
                             Fill fill) {
  const auto [entry, is_new] = input_offsets_.emplace(key, program.input_bytes);
  if (is_new) {
    program.inputs.push_back({program.input_bytes, [fill](const Step& step, void* out) {
                                fill(step, static_cast<T*>(out));
                              }});
    program.input_bytes += round_up(sizeof(T) * columns * rows, kAlignment);
  }
  return at(layout.workspace + entry->second, type, {columns, rows, 1});
}

ggml_tensor* Lowering::tokens() {
  return input<int32_t>({Content::kTokens, 0, 0}, GGML_TYPE_I32, step.rows(), 1,
                        [](const Step& step, int32_t* out) {
                          std::copy(step.tokens.begin(), step.tokens.end(), out);
                        });
}

ggml_tensor* Lowering::positions() {
  return input<int32_t>({Content::kPositions, 0, 0}, GGML_TYPE_I32, step.rows(), 1,
                        fill_positions<int32_t>);
}

ggml_tensor* Lowering::output_rows() {
  return input<int32_t>({Content::kOutputRows, 0, 0}, GGML_TYPE_I32, step.outputs, 1,
                        [](const Step& step, int32_t* out) {
                          for (const Segment& segment : step.segments) {
                            const int first = segment.first_row + segment.rows - segment.outputs;
                            std::iota(out, out + segment.outputs, first);
                            out += segment.outputs;
                          }
                        });
}

ggml_tensor* Lowering::cache_rows(const Segment& segment) {
  const ggml_tensor* all = input<int64_t>({Content::kCacheRows, 0, 0}, GGML_TYPE_I64, step.rows(),
                                          1, fill_positions<int64_t>);
  return at(Address::of(all) + segment.first_row * all->nb[0], all->type, {segment.rows, 1, 1});
}

ggml_tensor* Lowering::mask(const Segment& segment, int window) {
  const int index = &segment - step.segments.data(), span = span_of(layout, segment);
  return input<ggml_fp16_t>({Content::kMask, index, window}, GGML_TYPE_F16, span, segment.rows,
                            [index, span, window](const Step& step, ggml_fp16_t* out) {
                              fill_mask(step.segments[index], span, window, out);
                            });
}

}  // namespace edge0::stock
