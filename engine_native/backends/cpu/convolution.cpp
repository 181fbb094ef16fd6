// A short causal convolution of each channel.
#include "backends/cpu/recurrent.h"

namespace edge0::cpu {
namespace {

class ConvolutionNode : RecurrentNode {
 public:
  ConvolutionNode(const op::Convolution& convolution, const Operation& operation, Planner& planner)
      : RecurrentNode(operation, planner), op_(convolution), x_(operation.inputs[0]) {
    planner.need_per_thread(sizeof(float) * (convolution.taps() + 1) * kChannels);
  }

  void operator()(const Frame& frame) const {
    for_each_part(frame, divide_up(x_.width, kChannels),
                  [&](const Segment& segment, int part, float* scratch) {
                    convolve(frame, segment, part * kChannels, scratch);
                  });
  }

 private:
  static constexpr int kChannels = 512;  // in a task

  void convolve(const Frame& frame, const Segment& segment, int first, float* scratch) const {
    const int size = std::min(kChannels, x_.width - first);
    const int tap_count = op_.taps(), tail = tap_count - 1;
    const float* kernel = frame.weights.floats(op_.kernel) + first * tap_count;
    const float* bias = op_.bias ? frame.weights.floats(op_.bias) + first : nullptr;
    float *taps = scratch, *zeros = taps + tap_count * size;
    for (int t = 0; t < tap_count; ++t) {
      for (int i = 0; i < size; ++i) taps[t * size + i] = kernel[i * tap_count + t];
    }
    std::fill_n(zeros, size, 0.0f);

    // Negative tokens are those before the segment.
    const auto input = [&](int token) -> const float* {
      if (token >= 0) return frame[x_][segment.first_row + token] + first;
      if (segment.position == 0) return zeros;
      return before(frame, segment) + (tail + token) * x_.width + first;
    };
    for (int token = 0; token < segment.rows; ++token) {
      const float* window[op::Convolution::kMostTaps];
      for (int t = 0; t < tap_count; ++t) window[t] = input(token - tail + t);
      float* out = frame[result_][segment.first_row + token] + first;
      frame.kernels.convolve(window, taps, tap_count, out, size);
      if (bias) frame.kernels.add_scaled(out, bias, 1, out, size);
      if (op_.silu) frame.kernels.activate(kernels::Nonlinearity::kSilu, out, out, size);
    }
    for (int t = 0; t < tail; ++t) {
      std::copy_n(input(segment.rows - tail + t), size,
                  after(frame, segment) + t * x_.width + first);
    }
  }

  op::Convolution op_;
  Value x_;
};

}  // namespace

Node lower(const op::Convolution& convolution, const Operation& operation, Planner& planner) {
  return ConvolutionNode(convolution, operation, planner);
}

}  // namespace edge0::cpu
