// What changes between steps of one shape. It lies in one block, which goes to the device at once.
#include <cmath>
#include <numeric>

#include "backends/ggml/lowering.h"
#include "base/arithmetic.h"

namespace edge0::ggml {
namespace {

void fill_positions(const Step& step, int32_t* out) {
  for (const Segment& segment : step.segments) {
    std::iota(out + segment.first_row, out + segment.first_row + segment.rows, segment.position);
  }
}

// One token's row of a mask, over a ring of `capacity` positions.
void fill_mask(int position, int window, int capacity, int span, ggml_fp16_t* row) {
  const int seen = window ? std::min(window, position + 1) : position + 1;
  const int first = (position + 1 - seen) % capacity;
  const int before_wrap = std::min(seen, capacity - first);
  std::fill_n(row, span, ggml_fp32_to_fp16(-INFINITY));
  std::fill_n(row + first, before_wrap, 0);
  std::fill_n(row, seen - before_wrap, 0);
}

}  // namespace

int span_of(const Layout& layout, const Segment& segment, int window) {
  return std::min(layout.capacity(window), round_up(segment.position + segment.rows, kSpanUnit));
}

template <class T, class Fill>
ggml_tensor* Lowering::input(InputKey key, ggml_type type, int64_t columns, int64_t rows,
                             Fill fill) {
  const auto [entry, is_new] = input_offsets_.emplace(key, program.input_bytes);
  if (is_new) {
    program.inputs.push_back({program.input_bytes, [fill](const SeatedStep& step, void* out) {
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
  return input<int32_t>({Content::kPositions, 0, 0}, GGML_TYPE_I32, step.rows(), 1, fill_positions);
}

ggml_tensor* Lowering::token_types() {
  const auto fill = [](const Step& step, int32_t* out) {
    for (const Segment& segment : step.segments) {
      for (int token = 0; token < segment.rows; ++token) {
        *out++ = segment.type_at(segment.position + token);
      }
    }
  };
  return input<int32_t>({Content::kTokenTypes, 0, 0}, GGML_TYPE_I32, step.rows(), 1, fill);
}

ggml_tensor* Lowering::pooling(bool mean) {
  const auto fill = [mean](const Step& step, float* row) {
    for (const Segment& segment : step.segments) {
      const int tokens = mean ? segment.rows : 1;
      std::fill_n(row, step.rows(), 0.0f);
      std::fill_n(row + segment.first_row, tokens, 1.0f / tokens);
      row += step.rows();
    }
  };
  return input<float>({Content::kPooling, 0, mean}, GGML_TYPE_F32, step.rows(), step.outputs, fill);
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

ggml_tensor* Lowering::nearest_outputs() {
  const auto fill = [](const Step& step, int32_t* out) {
    int outputs_before = 0;
    for (const Segment& segment : step.segments) {
      for (int token = 0; token < segment.rows; ++token) {
        *out++ = std::min(outputs_before, step.outputs - 1);
        if (token >= segment.rows - segment.outputs) ++outputs_before;
      }
    }
  };
  return input<int32_t>({Content::kNearestOutputs, 0, 0}, GGML_TYPE_I32, step.rows(), 1, fill);
}

std::vector<AdapterMask> Lowering::adapter_masks(Value value) {
  const bool outputs_only = value.outputs_only;
  std::vector<AdapterMask> masks;
  for (int adapter = 1; adapter <= layout.graph.adapters(); ++adapter) {
    const auto has_it = [adapter](const Segment& segment) { return segment.adapter == adapter; };
    if (!step.with_every_adapter &&
        std::none_of(step.segments.begin(), step.segments.end(), has_it))
      continue;
    const auto fill = [=](const Step& step, float* out) {
      for (const Segment& segment : step.segments) {
        out = std::fill_n(out, outputs_only ? segment.outputs : segment.rows, has_it(segment));
      }
    };
    const int rows = outputs_only ? step.outputs : step.rows();
    masks.push_back({adapter, input<float>({Content::kAdapter, adapter, outputs_only},
                                           GGML_TYPE_F32, 1, rows, fill)});
  }
  return masks;
}

ggml_tensor* Lowering::zero() {
  return input<int32_t>({Content::kZero, 0, 0}, GGML_TYPE_I32, 1, 1,
                        [](const Step&, int32_t* out) { *out = 0; });
}

ggml_tensor* Lowering::floats(const Operation& owner, int64_t columns, int64_t rows,
                              std::function<void(const Step&, float*)> fill) {
  return input<float>({Content::kFloats, layout.graph.index_of(owner), 0}, GGML_TYPE_F32, columns,
                      rows, std::move(fill));
}

ggml_tensor* Lowering::periods_logs(const op::Attention& attention) {
  const auto fill = [&attention](const Step& step, float* out) {
    for (const Segment& segment : step.segments) {
      for (int token = 0; token < segment.rows; ++token)
        *out++ = attention.periods_log(segment.position + token);
    }
  };
  return input<float>({Content::kPeriods, 0, attention.sharpening_period}, GGML_TYPE_F32,
                      step.rows(), 1, fill);
}

ggml_tensor* Lowering::cache_rows(int window) {
  const auto fill = [capacity = layout.capacity(window)](const SeatedStep& step, int64_t* out) {
    for (const Segment& segment : step.segments) {
      const int64_t replica = step.seat(segment).replica;
      for (int token = 0; token < segment.rows; ++token) {
        *out++ = replica * capacity + (segment.position + token) % capacity;
      }
    }
  };
  return input<int64_t>({Content::kCacheRows, 0, window}, GGML_TYPE_I64, step.rows(), 1, fill);
}

ggml_tensor* Lowering::mask(const Part& part, int window) {
  const int first = step.index_of(*part.first), end = first + part.segments;
  int span = 0;
  for (int i = first; i < end; ++i)
    span = std::max(span, span_of(layout, step.segments[i], window));
  const auto fill = [=, capacity = layout.capacity(window)](const Step& step, ggml_fp16_t* row) {
    for (int i = first; i < end; ++i) {
      for (int token = 0; token < step.segments[i].rows; ++token, row += span) {
        fill_mask(step.segments[i].position + token, window, capacity, span, row);
      }
    }
  };
  return input<ggml_fp16_t>({Content::kMask, first, window}, GGML_TYPE_F16, span, part.rows(),
                            fill);
}

}  // namespace edge0::ggml
