// The nodes that treat each row on its own.
#include "backends/cpu/node.h"
#include "kernels/elementary.h"

namespace edge0::cpu {
namespace {

// compute(frame, row, out) fills one row of the operation's result.
template <class Compute>
Node each_row(const Operation& operation, Compute compute) {
  return [result = operation.results[0], compute](const Frame& frame) {
    frame.for_rows(frame.rows(result), [&](int row) { compute(frame, row, frame[result][row]); });
  };
}

void scale_row(const float* x, float scale, float* out, int n) {
  std::transform(x, x + n, out, [scale](float value) { return value * scale; });
}

}  // namespace

Node lower(const op::Embed& embed, const Operation& operation, Planner&) {
  return each_row(operation, [embed](const Frame& frame, int row, float* out) {
    const Tensor& table = *embed.table;
    const int width = table.extent(0);
    const std::byte* stored =
        frame.weights.data(embed.table) + frame.step.tokens[row] * table.row_bytes();
    if (table.type == GGML_TYPE_F32) {
      std::copy_n(reinterpret_cast<const float*>(stored), width, out);
    } else {
      ggml_get_type_traits(table.type)->to_float(stored, out, width);
    }
    scale_row(out, embed.scale, out, width);
  });
}

Node lower(const op::Norm& norm, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    frame.normalize(frame[x][row], norm.weight, norm.epsilon, out);
  });
}

Node lower(const op::Add& add, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0], y = operation.inputs[1];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    frame.kernels.add_scaled(frame[x][row], frame[y][row], add.scale, out, x.width);
  });
}

Node lower(const op::Scale& scale, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    scale_row(frame[x][row], scale.scale, out, x.width);
  });
}

Node lower(const op::SigmoidGate&, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0], gate = operation.inputs[1];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    scale_row(frame[x][row], elementary::sigmoid(*frame[gate][row]), out, x.width);
  });
}

Node lower(const op::KeepOutputs&, const Operation& operation, Planner&) {
  return [x = operation.inputs[0], result = operation.results[0]](const Frame& frame) {
    int kept = 0;
    for (const Segment& segment : frame.step.segments) {
      const int end = segment.first_row + segment.rows;
      for (int row = end - segment.outputs; row < end; ++row) {
        std::copy_n(frame[x][row], x.width, frame[result][kept++]);
      }
    }
  };
}

}  // namespace edge0::cpu
