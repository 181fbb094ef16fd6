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

}  // namespace

Node lower(const op::Embed& embed, const Operation& operation, Planner&) {
  return each_row(operation, [embed](const Frame& frame, int row, float* out) {
    frame.weights.decode_row(embed.table, frame.step.tokens[row], out);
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
        frame.weights.decode_row(places.positions, position, out);
        frame.weights.decode_row(places.types, std::min(segment.type_at(position), last_type),
                                 type);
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
  const int size = x.width / norm.groups;
  const bool has_weight_for_each = norm.weight && norm.weight->extent(1) > 1;
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    const float* weight = norm.weight ? frame.weights.floats(norm.weight) : nullptr;
    for (int first = 0; first < x.width; first += size) {
      const float* group = frame[x][row] + first;
      const float factor = frame.norm_factor(group, size, norm.epsilon);
      if (weight) {
        frame.kernels.scaled_product(group, weight + (has_weight_for_each ? first : 0), factor,
                                     out + first, size);
      } else {
        scale_row(group, factor, out + first, size);
      }
    }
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

Node lower(const op::Columns& columns, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    for (int first = columns.first; first < x.width; first += x.width / columns.groups) {
      out = std::copy_n(frame[x][row] + first, columns.count, out);
    }
  });
}

Node lower(const op::Join& join, const Operation& operation, Planner&) {
  return each_row(operation,
                  [join, parts = operation.inputs](const Frame& frame, int row, float* out) {
                    for (int group = 0; group < join.groups; ++group) {
                      for (Value part : parts) {
                        const int size = part.width / join.groups;
                        out = std::copy_n(frame[part][row] + group * size, size, out);
                      }
                    }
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
    const float factor = scale.factor ? *frame.weights.floats(scale.factor) : 1;
    scale_row(frame[x][row], scale.scale * factor, out, x.width);
  });
}

Node lower(const op::Gate& gate, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0], gates = operation.inputs[1];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    frame.kernels.gate(gate.gating, frame[x][row], frame[gates][row], out, x.width);
  });
}

Node lower(const op::SigmoidGate&, const Operation& operation, Planner&) {
  const Value x = operation.inputs[0], gate = operation.inputs[1];
  return each_row(operation, [=](const Frame& frame, int row, float* out) {
    const int size = x.width / gate.width;
    for (int group = 0; group < gate.width; ++group) {
      scale_row(frame[x][row] + group * size, elementary::sigmoid(frame[gate][row][group]),
                out + group * size, size);
    }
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
