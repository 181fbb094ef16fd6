// Rotary attention: a step's keys and values go into the cache, then its queries read it.
#include <cmath>
#include <optional>

#include "backends/cpu/node.h"

namespace edge0::cpu {
namespace {

class AttentionNode {
 public:
  AttentionNode(const op::Attention& attention, const Operation& operation, Planner& planner)
      : op_(attention),
        size_(attention.head_size),
        sharing_(attention.heads / attention.key_heads),
        window_(std::min(attention.window ? attention.window : planner.options.context,
                         planner.options.context)),
        queries_(operation.inputs[0]),
        keys_(operation.inputs[1]),
        values_(operation.inputs[2]),
        result_(operation.results[0]),
        state_(planner.state_of(operation)) {
    if (operation.inputs.size() > 3) rotation_ = operation.inputs[3];
    planner.need_per_thread(sizeof(float) * 2 * kernels::kMaxQueries * size_);
  }

  void operator()(const Frame& frame) const {
    const std::vector<Segment>& segments = frame.step.segments;
    frame.parallel(segments.size() * op_.key_heads, [&](int task, int thread) {
      store(frame, segments[task / op_.key_heads], task % op_.key_heads, scratch(frame, thread));
    });
    const std::vector<Tile> tiles = cut(frame);
    frame.parallel(tiles.size(), [&](int task, int thread) {
      attend(frame, tiles[task], scratch(frame, thread));
    });
  }

 private:
  // Some tokens, and some query heads of one key head, which read its cache together.
  struct Tile {
    const Segment* segment;
    int first_token, tokens;
    int first_head, heads;
  };

  static float* scratch(const Frame& frame, int thread) {
    return reinterpret_cast<float*>(frame.thread_scratch[thread]);
  }

  kernels::Spans spans(const Frame& frame, const Segment& segment, int key_head) const {
    const PageTable& table = frame.pages(segment, state_);
    return {table.pages.data(), table.first, state_.offset + key_head * span_bytes(op_.state())};
  }

  std::vector<Tile> cut(const Frame& frame) const {
    const int wanted_parts = divide_up(frame.threads, frame.step.rows() * op_.key_heads);
    const int heads = std::min(kernels::kMaxQueries, divide_up(sharing_, wanted_parts));
    const int tokens = kernels::kMaxQueries / heads;
    std::vector<Tile> tiles;
    for (int key_head = 0; key_head < op_.key_heads; ++key_head) {
      for (const Segment& segment : frame.step.segments) {
        for (int token = 0; token < segment.rows; token += tokens) {
          for (int head = 0; head < sharing_; head += heads) {
            tiles.push_back({&segment, token, std::min(tokens, segment.rows - token),
                             key_head * sharing_ + head, std::min(heads, sharing_ - head)});
          }
        }
      }
    }
    return tiles;
  }

  // A query's or a key's head, normed and turned to its position.
  void prepare(const Frame& frame, const float* head, const TensorRef& norm, int row,
               float* out) const {
    if (norm) {
      frame.normalize(head, norm, op_.epsilon, out);
    } else {
      std::copy_n(head, size_, out);
    }
    if (!rotation_) return;
    const int pairs = rotation_->width / 2;
    const float *cosines = frame[*rotation_][row], *sines = cosines + pairs;
    const auto turn = [&](float& a, float& b, int i) {
      const float turned = a * cosines[i] - b * sines[i];
      b = a * sines[i] + b * cosines[i];
      a = turned;
    };
    if (op_.interleaved) {
      for (int i = 0; i < pairs; ++i) turn(out[2 * i], out[2 * i + 1], i);
    } else {
      for (int i = 0; i < pairs; ++i) turn(out[i], out[pairs + i], i);
    }
  }

  void store(const Frame& frame, const Segment& segment, int head, float* key) const {
    const kernels::Spans cache = spans(frame, segment, head);
    for (int token = 0; token < segment.rows; ++token) {
      const int row = segment.first_row + token;
      prepare(frame, frame[keys_][row] + head * size_, op_.key_norm, row, key);
      frame.kernels.store_key_value(cache, size_, segment.position + token, key,
                                    frame[values_][row] + head * size_);
    }
  }

  void attend(const Frame& frame, const Tile& tile, float* queries) const {
    const Segment& segment = *tile.segment;
    const int count = tile.tokens * tile.heads;
    const auto row_of = [&](int q) {
      return segment.first_row + tile.first_token + q / tile.heads;
    };
    const auto head_of = [&](int q) { return tile.first_head + q % tile.heads; };
    const auto source = [&](int q) {
      return frame[queries_][row_of(q)] + head_of(q) * (op_.gated ? 2 * size_ : size_);
    };
    int positions[kernels::kMaxQueries];
    for (int q = 0; q < count; ++q) {
      positions[q] = segment.position + row_of(q) - segment.first_row;
      prepare(frame, source(q), op_.query_norm, row_of(q), queries + q * size_);
    }
    for (int i = 0; i < count * size_; ++i) queries[i] *= op_.scale;

    float* outputs = queries + count * size_;
    frame.kernels.attend({spans(frame, segment, tile.first_head / sharing_), size_, window_,
                          queries, positions, count, outputs});

    for (int q = 0; q < count; ++q) {
      float* output = outputs + q * size_;
      if (op_.gated) frame.kernels.sigmoid_gate(output, source(q) + size_, output, size_);
      std::copy_n(output, size_, frame[result_][row_of(q)] + head_of(q) * size_);
    }
  }

  op::Attention op_;
  int size_;
  int sharing_;  // query heads for each key head
  int window_;
  Value queries_, keys_, values_, result_;
  std::optional<Value> rotation_;
  StatePlace state_;
};

}  // namespace

Node lower(const op::Attention& attention, const Operation& operation, Planner& planner) {
  return AttentionNode(attention, operation, planner);
}

// A row holds the cosines of the pairs' angles, then the sines.
Node lower(const op::Rotation& rotation, const Operation& operation, Planner&) {
  std::vector<float> frequencies(rotation.width / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = rotation.scale * std::pow(double{rotation.base}, -2.0 * i / rotation.width);
  }
  return [=, result = operation.results[0]](const Frame& frame) {
    const float* divisors = rotation.divisors ? frame.weights.floats(rotation.divisors) : nullptr;
    for (const Segment& segment : frame.step.segments) {
      frame.for_rows(segment.rows, [&](int token) {
        float* out = frame[result][segment.first_row + token];
        for (size_t i = 0; i < frequencies.size(); ++i) {
          const float angle =
              frequencies[i] / (divisors ? divisors[i] : 1) * (segment.position + token);
          out[i] = std::cos(angle);
          out[frequencies.size() + i] = std::sin(angle);
        }
      });
    }
  };
}

}  // namespace edge0::cpu
