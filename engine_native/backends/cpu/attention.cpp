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
        keys_(operation.inputs[1]),
        values_(operation.inputs[2]),
        result_(operation.results[0]),
        state_(planner.state_of(operation)),
        partial_floats_(kernels::partial_floats(size_)),
        most_partials_(attention.heads * (divide_up(window_, kernels::kBlockPositions) + 1)),
        partials_(planner.scratch.take<float>(most_partials_, partial_floats_)) {
    if (operation.inputs.size() > 3) rotation_ = operation.inputs[3];
    planner.need_per_thread(sizeof(float) * kernels::kMaxQueries * (size_ + 2 * partial_floats_));
  }

  void operator()(const Frame& frame) const {
    const bool one_token_each = frame.step.rows() == static_cast<int>(frame.step.segments.size());
    std::vector<Tile> tiles = cut(frame, std::min(sharing_, kernels::kMaxQueries));
    // Then a key head has one tile, which can store the key itself and save a round of the pool.
    const bool tiles_store = one_token_each && sharing_ <= kernels::kMaxQueries;
    const bool too_few = frame.threads > 1 && static_cast<int>(tiles.size()) < 4 * frame.threads;
    if (!tiles_store) store_all(frame);
    if (too_few && (tiles_store || has_many_blocks(frame, tiles)) && partials_fit(tiles)) {
      return attend_by_block(frame, tiles, tiles_store);
    }
    if (!tiles_store) {
      const int wanted_parts = divide_up(frame.threads, frame.step.rows() * op_.key_heads);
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
    int first_head, heads;
    int first_block, end_block;

    int queries() const { return tokens * heads; }
    int blocks() const { return end_block - first_block; }
    int token_of(int query) const { return first_token + query / heads; }
    int row_of(int query) const { return segment->first_row + token_of(query); }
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
    return {table.pages.data(), table.first, state_.offset + key_head * span_bytes(op_.state())};
  }

  std::vector<Tile> cut(const Frame& frame, int heads) const {
    const int most_tokens = kernels::kMaxQueries / heads;
    std::vector<Tile> tiles;
    for (int key_head = 0; key_head < op_.key_heads; ++key_head) {
      for (const Segment& segment : frame.step.segments) {
        for (int token = 0; token < segment.rows; token += most_tokens) {
          const int tokens = std::min(most_tokens, segment.rows - token);
          const int earliest = std::max(0, segment.position + token - window_ + 1);
          const int end = segment.position + token + tokens;
          for (int head = 0; head < sharing_; head += heads) {
            tiles.push_back({&segment, token, tokens, key_head * sharing_ + head,
                             std::min(heads, sharing_ - head), earliest / kernels::kBlockPositions,
                             divide_up(end, kernels::kBlockPositions)});
          }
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

  void store(const Frame& frame, const Segment& segment, int token, int head, float* key) const {
    const int row = segment.first_row + token;
    prepare(frame, frame[keys_][row] + head * size_, op_.key_norm, row, key);
    frame.kernels.store_key_value(spans(frame, segment, head), size_, segment.position + token, key,
                                  frame[values_][row] + head * size_);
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

  // Fills `queries` and `positions`, which the job refers to.
  kernels::Attention job_for(const Frame& frame, const Tile& tile, float* queries,
                             int* positions) const {
    for (int q = 0; q < tile.queries(); ++q) {
      positions[q] = tile.segment->position + tile.token_of(q);
      prepare(frame, query_of(frame, tile, q), op_.query_norm, tile.row_of(q), queries + q * size_);
    }
    for (int i = 0; i < tile.queries() * size_; ++i) queries[i] *= op_.scale;
    return {spans(frame, *tile.segment, tile.first_head / sharing_),
            size_,
            window_,
            queries,
            positions,
            tile.queries()};
  }

  void finish(const Frame& frame, const Tile& tile, const float* merged) const {
    for (int q = 0; q < tile.queries(); ++q) {
      float* output = frame[result_][tile.row_of(q)] + tile.head_of(q) * size_;
      frame.kernels.finish_partial(merged + q * partial_floats_, size_, output);
      if (!op_.gated) continue;
      frame.kernels.sigmoid_gate(output, query_of(frame, tile, q) + size_, output, size_);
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
      frame.kernels.merge_partials(merged, next, job.count, size_);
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
        frame.kernels.merge_partials(merged, partials_of(block), job.count, size_);
      }
      finish(frame, tile, merged);
    });
  }

  op::Attention op_;
  int size_;
  int sharing_;  // query heads for each key head
  int window_;
  Value queries_, keys_, values_, result_;
  std::optional<Value> rotation_;
  StatePlace state_;
  int partial_floats_;
  int most_partials_;  // enough for one token at any depth
  Place<float> partials_;
};

}  // namespace

Node lower(const op::Attention& attention, const Operation& operation, Planner& planner) {
  return AttentionNode(attention, operation, planner);
}

// A row holds the cosines of the pairs' angles, then the sines.
Node lower(const op::Rotation& rotation, const Operation& operation, Planner&) {
  std::vector<float> frequencies(rotation.width / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const double exponent = -2.0 * i / rotation.width;
    frequencies[i] = rotation.scale * elementary::exp(exponent * elementary::log(rotation.base));
  }
  return [=, result = operation.results[0]](const Frame& frame) {
    const float* divisors = rotation.divisors ? frame.weights.floats(rotation.divisors) : nullptr;
    for (const Segment& segment : frame.step.segments) {
      frame.for_rows(segment.rows, [&](int token) {
        float* out = frame[result][segment.first_row + token];
        for (size_t i = 0; i < frequencies.size(); ++i) {
          const float angle =
              frequencies[i] / (divisors ? divisors[i] : 1) * (segment.position + token);
          const elementary::Turn turn = elementary::turn(angle);
          out[i] = turn.cosine;
          out[frequencies.size() + i] = turn.sine;
        }
      });
    }
  };
}

}  // namespace edge0::cpu
