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

void look_up(const Frame& frame, const TensorRef& table, int index, float* out) {
  const int width = table->extent(0);
  const std::byte* stored = frame.weights.data(table) + index * table->row_bytes();
  if (table->type == GGML_TYPE_F32) {
    std::copy_n(reinterpret_cast<const float*>(stored), width, out);
  } else {
    ggml_get_type_traits(table->type)->to_float(stored, out, width);
  }
}

}  // namespace

Node lower(const op::Embed& embed, const Operation& operation, Planner&) {
  return each_row(operation, [embed](const Frame& frame, int row, float* out) {
    look_up(frame, embed.table, frame.step.tokens[row], out);
    scale_row(out, embed.scale, out, embed.table->extent(0));
  });
}

Node lower(const op::Places& places, const Operation& operation, Planner& planner) {
  const Value x = operation.inputs[0], result = operation.results[0];
  const int last_type = places.types->extent(1) - 1;
  planner.need_per_thread(sizeof(float) * x.width);
  return [=](const Frame& frame) {
    frame.parallel(frame.step.segments.size(), [&](int task, int thread) {
      const Segment& segment = frame.step.segments[task];
      auto* type = reinterpret_cast<float*>(frame.thread_scratch[thread]);
      for (int token = 0; token < segment.rows; ++token) {
        const int row = segment.first_row + token, position = segment.position + token;
        float* out = frame[result][row];
        look_up(frame, places.positions, position, out);
        look_up(frame, places.types, std::min(segment.type_at(position), last_type), type);
        frame.kernels.add_scaled(out, type, 1, out, x.width);
        frame.kernels.add_scaled(out, frame[x][row], 1, out, x.width);
      }
    });
  };
}

Node lower(const op::Given&, const Operation& operation, Planner&) {
  const size_t width = operation.results[0].width;
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    std::copy_n(&frame.step.given[row * width], width, out);
  });
}

Node lower(const op::Norm& norm, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    if (norm.weight) return frame.normalize(frame[x][row], norm.weight, norm.epsilon, out);
    scale_row(frame[x][row], frame.norm_factor(frame[x][row], x.width, norm.epsilon), out, x.width);
  });
}

Node lower(const op::LayerNorm& norm, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    frame.kernels.layer_norm(frame[x][row], frame.weights.floats(norm.weight),
                             frame.weights.floats(norm.bias), norm.epsilon, out, x.width);
  });
}

Node lower(const op::Activate& activate, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    frame.kernels.activate(activate.function, frame[x][row], out, x.width);
  });
}

Node lower(const op::Join&, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0], y = operation.inputs[1];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    std::copy_n(frame[y][row], y.width, std::copy_n(frame[x][row], x.width, out));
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

Node lower(const op::Pool& pool, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0];
  return each_row(operation, [=](const Frame& frame, int index, float* out) {
    const Segment& segment = frame.step.segments[index];
    const int rows = pool.mean ? segment.rows : 1;
    std::fill_n(out, x.width, 0.0f);
    for (int row = segment.first_row; row < segment.first_row + rows; ++row) {
      frame.kernels.add_scaled(out, frame[x][row], 1.0f / rows, out, x.width);
    }
  });
}

}  // namespace edge0::cpu
