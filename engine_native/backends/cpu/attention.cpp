// Rotary attention: a step's keys and values go into the cache, then its queries read it.
#include <atomic>
#include <optional>

#include "backends/cpu/node.h"
#include "kernels/elementary.h"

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
        stored_(operation.inputs.begin() + 1,
                operation.inputs.begin() + 1 + attention.stored_inputs()),
        result_(operation.results[0]),
        state_(attention.source < 0 ? planner.state_of(operation)
                                    : planner.state.places[attention.source]),
        value_size_(attention.value_size()),
        partial_floats_(kernels::partial_floats(value_size_)),
        most_partials_(attention.heads * (divide_up(window_, kernels::kBlockPositions) + 1)),
        partials_(planner.scratch.take<float>(most_partials_, partial_floats_)),
        own_floats_(kernels::kMaxQueries * (size_ + 2 * partial_floats_)) {
    if (operation.inputs.size() > 1 + stored_.size()) rotation_ = operation.inputs.back();
    planner.need_per_thread(sizeof(float) * own_floats_ +
                            sizeof(uint16_t) * kernels::kSpan * attention.latent_size);
  }

  void operator()(const Frame& frame) const {
    const int rows = frame.rows(queries_);
    if (rows == 0) return;
    const bool one_token_each = rows == static_cast<int>(frame.step.segments.size());
    std::vector<Tile> tiles = cut(frame, std::min(sharing_, kernels::kMaxQueries));
    const bool too_few = frame.threads > 1 && static_cast<int>(tiles.size()) < 4 * frame.threads;
    // Then a key head has one tile, which can store the key itself and save a round of the pool.
    const bool tiles_store = !stored_.empty() && one_token_each && sharing_ <= kernels::kMaxQueries;
    if (!tiles_store && !stored_.empty()) store_all(frame);
    if (too_few && (tiles_store || has_many_blocks(frame, tiles)) && partials_fit(tiles)) {
      return attend_by_block(frame, tiles, tiles_store);
    }
    if (!tiles_store) {
      const int wanted_parts = divide_up(frame.threads, rows * op_.key_heads);
      tiles = cut(frame, std::min(kernels::kMaxQueries, divide_up(sharing_, wanted_parts)));
    }
    frame.parallel(tiles.size(), [&](int task, int thread) {
      attend_whole(frame, tiles[task], tiles_store, scratch(frame, thread));
    });
  }

 private:
  // Some tokens, and some query heads of one key head, which read its cache together.
  struct Tile {
    const Segment* segment;
    int first_token, tokens;
    int first_row;  // among the queries, which may be only the outputs
    int first_head, heads;
    int first_block, end_block;

    int queries() const { return tokens * heads; }
    int blocks() const { return end_block - first_block; }
    int token_of(int query) const { return first_token + query / heads; }
    int row_of(int query) const { return first_row + query / heads; }
    int head_of(int query) const { return first_head + query % heads; }
  };

  // One block of a tile.
  struct Share {
    int tile, block;
    int first_partial;  // of the tile, whose blocks' partials follow one another
  };

  static float* scratch(const Frame& frame, int thread) {
    return reinterpret_cast<float*>(frame.thread_scratch[thread]);
  }

  kernels::Spans spans(const Frame& frame, const Segment& segment, int key_head) const {
    const PageTable& table = frame.pages(segment, state_);
    return {table.pages.data(), table.first, state_.offset + key_head * span_bytes(op_.cache())};
  }

  std::vector<Tile> cut(const Frame& frame, int heads) const {
    const int most_tokens = kernels::kMaxQueries / heads;
    std::vector<Tile> tiles;
    for (int key_head = 0; key_head < op_.key_heads; ++key_head) {
      int row = 0;
      for (const Segment& segment : frame.step.segments) {
        const int first = queries_.outputs_only ? segment.rows - segment.outputs : 0;
        for (int token = first; token < segment.rows; token += most_tokens) {
          const int tokens = std::min(most_tokens, segment.rows - token);
          const int earliest = std::max(0, segment.position + token - window_ + 1);
          const int end = segment.position + token + tokens;
          for (int head = 0; head < sharing_; head += heads) {
            tiles.push_back({&segment, token, tokens, row, key_head * sharing_ + head,
                             std::min(heads, sharing_ - head), earliest / kernels::kBlockPositions,
                             divide_up(end, kernels::kBlockPositions)});
          }
          row += tokens;
        }
      }
    }
    return tiles;
  }

  static bool has_many_blocks(const Frame& frame, const std::vector<Tile>& tiles) {
    int64_t blocks = 0;
    for (const Tile& tile : tiles) blocks += tile.blocks();
    return blocks >= frame.threads;
  }

  bool partials_fit(const std::vector<Tile>& tiles) const {
    int64_t partials = 0;
    for (const Tile& tile : tiles) partials += int64_t{tile.blocks()} * tile.queries();
    return partials <= most_partials_;
  }

  // A query's or a key's head, normed and turned to the position of that row of the step.
  void prepare(const Frame& frame, const float* head, const TensorRef& norm, int row,
               float* out) const {
    if (norm) {
      frame.normalize(head, norm, op_.epsilon, out);
    } else {
      std::copy_n(head, size_, out);
    }
    if (!rotation_) return;
    out += op_.latent_size;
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

  void store(const Frame& frame, const Segment& segment, int token, int head,
             float* scratch) const {
    const int row = segment.first_row + token;
    float *key = scratch, *normed = key + size_;
    prepare(frame, frame[stored_[0]][row] + head * size_, op_.key_norm, row, key);
    const float* value = op_.latent_size ? nullptr : frame[stored_[1]][row] + head * size_;
    if (value && op_.normed_values) {
      scale_row(value, frame.norm_factor(value, size_, op_.epsilon), normed, size_);
      value = normed;
    }
    frame.kernels.store_key_value(spans(frame, segment, head), size_, segment.position + token, key,
                                  value);
  }

  // A task keeps to one span, since a span's keys share cache lines.
  void store_all(const Frame& frame) const {
    struct Tokens {
      const Segment* segment;
      int first, end;
    };
    std::vector<Tokens> by_span;
    for (const Segment& segment : frame.step.segments) {
      for (int first = 0; first < segment.rows; first = by_span.back().end) {
        const int room = kernels::kSpan - (segment.position + first) % kernels::kSpan;
        by_span.push_back({&segment, first, std::min(segment.rows, first + room)});
      }
    }
    frame.parallel(by_span.size() * op_.key_heads, [&](int task, int thread) {
      const Tokens& tokens = by_span[task % by_span.size()];
      for (int token = tokens.first; token < tokens.end; ++token) {
        store(frame, *tokens.segment, token, task / by_span.size(), scratch(frame, thread));
      }
    });
  }

  const float* query_of(const Frame& frame, const Tile& tile, int query) const {
    return frame[queries_][tile.row_of(query)] + tile.head_of(query) * (op_.gated ? 2 : 1) * size_;
  }

  // The job refers to `positions`, and to its queries at the start of the thread's scratch.
  kernels::Attention job_for(const Frame& frame, const Tile& tile, float* scratch,
                             int* positions) const {
    for (int q = 0; q < tile.queries(); ++q) {
      float* query = scratch + q * size_;
      positions[q] = tile.segment->position + tile.token_of(q);
      prepare(frame, query_of(frame, tile, q), op_.query_norm,
              tile.segment->first_row + tile.token_of(q), query);
      const float growth = op_.sharpening ? op_.sharpening * op_.periods_log(positions[q]) : 0;
      scale_row(query, op_.scale * (1 + growth), query, size_);
    }
    return {spans(frame, *tile.segment, tile.first_head / sharing_),
            size_,
            window_,
            scratch,
            positions,
            tile.queries(),
            op_.latent_size,
            reinterpret_cast<uint16_t*>(scratch + own_floats_)};
  }

  void finish(const Frame& frame, const Tile& tile, float* merged) const {
    for (int q = 0; q < tile.queries(); ++q, merged += partial_floats_) {
      if (op_.sinks) {
        const float sink = frame.weights.floats(op_.sinks)[tile.head_of(q)];
        float* totals = merged + value_size_;
        totals[kernels::kTotal] += elementary::exp(sink - totals[kernels::kPeak]);
      }
      float* output = frame[result_][tile.row_of(q)] + tile.head_of(q) * value_size_;
      frame.kernels.finish_partial(merged, value_size_, output);
      if (!op_.gated) continue;
      frame.kernels.gate({kernels::Nonlinearity::kSigmoid}, output,
                         query_of(frame, tile, q) + size_, output, size_);
    }
  }

  void attend_whole(const Frame& frame, const Tile& tile, bool stores, float* scratch) const {
    if (stores) store(frame, *tile.segment, 0, tile.first_head / sharing_, scratch);
    int positions[kernels::kMaxQueries];
    const kernels::Attention job = job_for(frame, tile, scratch, positions);
    float* merged = scratch + job.count * size_;
    float* next = merged + job.count * partial_floats_;
    frame.kernels.attend_block(job, tile.first_block, merged);
    for (int block = tile.first_block + 1; block < tile.end_block; ++block) {
      frame.kernels.attend_block(job, block, next);
      frame.kernels.merge_partials(merged, next, job.count, value_size_);
    }
    finish(frame, tile, merged);
  }

  // Each block is a task. The thread that finishes the last of a tile's blocks merges them.
  void attend_by_block(const Frame& frame, const std::vector<Tile>& tiles, bool tiles_store) const {
    std::vector<Share> shares;
    int first_partial = 0;
    for (int index = 0; index < static_cast<int>(tiles.size()); ++index) {
      const Tile& tile = tiles[index];
      for (int block = tile.first_block; block < tile.end_block; ++block) {
        shares.push_back({index, block, first_partial});
      }
      first_partial += tile.blocks() * tile.queries();
    }
    std::vector<std::atomic<int>> blocks_done(tiles.size());
    frame.parallel(shares.size(), [&](int task, int thread) {
      const Share& share = shares[task];
      const Tile& tile = tiles[share.tile];
      const auto partials_of = [&](int block) {
        return partials_.in(
            frame.scratch)[share.first_partial + (block - tile.first_block) * tile.queries()];
      };
      if (tiles_store && share.block == tile.end_block - 1) {
        store(frame, *tile.segment, 0, tile.first_head / sharing_, scratch(frame, thread));
      }
      int positions[kernels::kMaxQueries];
      const kernels::Attention job = job_for(frame, tile, scratch(frame, thread), positions);
      frame.kernels.attend_block(job, share.block, partials_of(share.block));
      if (tile.blocks() > 1 && ++blocks_done[share.tile] < tile.blocks()) return;
      float* merged = partials_of(tile.first_block);
      for (int block = tile.first_block + 1; block < tile.end_block; ++block) {
        frame.kernels.merge_partials(merged, partials_of(block), job.count, value_size_);
      }
      finish(frame, tile, merged);
    });
  }

  op::Attention op_;
  int size_;
  int sharing_;  // query heads for each key head
  int window_;
  Value queries_;
  std::vector<Value> stored_;  // the keys and values that it adds to the cache
  Value result_;
  std::optional<Value> rotation_;
  StatePlace state_;
  int value_size_, partial_floats_;
  int most_partials_;  // enough for one token at any depth
  Place<float> partials_;
  int own_floats_;  // of a thread's scratch; the kernel has the rest
};

}  // namespace

Node lower(const op::Attention& attention, const Operation& operation, Planner& planner) {
  return AttentionNode(attention, operation, planner);
}

// A row holds the cosines of the pairs' angles, then the sines.
Node lower(const op::Rotation& rotation, const Operation& operation, Planner& planner) {
  std::vector<float> frequencies(rotation.width / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const double exponent = -2.0 * i / rotation.width;
    frequencies[i] =
        rotation.scale_of(i) * elementary::exp(exponent * elementary::log(rotation.base));
  }
  const TensorRef chosen = rotation.divisors_for(planner.options.context);
  return [=, result = operation.results[0]](const Frame& frame) {
    const float* divisors = chosen ? frame.weights.floats(chosen) : nullptr;
    for (const Segment& segment : frame.step.segments) {
      frame.for_rows(segment.rows, [&](int token) {
        float* out = frame[result][segment.first_row + token];
        for (size_t i = 0; i < frequencies.size(); ++i) {
          const float angle =
              frequencies[i] / (divisors ? divisors[i] : 1) * (segment.position + token);
          const elementary::Turn turn = elementary::turn(angle);
          out[i] = rotation.magnitude * turn.cosine;
          out[frequencies.size() + i] = rotation.magnitude * turn.sine;
        }
      });
    }
  };
}

}  // namespace edge0::cpu
