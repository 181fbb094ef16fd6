// An encoder's attention. It keeps nothing, so a thread lays out one head's spans in its scratch.
#include "backends/cpu/node.h"

namespace edge0::cpu {
namespace {

class WholeAttentionNode {
 public:
  WholeAttentionNode(const op::WholeAttention& attention, const Operation& operation,
                     Planner& planner)
      : size_(attention.head_size),
        scale_(attention.scale),
        queries_(operation.inputs[0]),
        keys_(operation.inputs[1]),
        values_(operation.inputs[2]),
        result_(operation.results[0]),
        partial_floats_(kernels::partial_floats(size_)) {
    Arena own;
    spans_ = own.take<std::byte>(divide_up(planner.options.context, kernels::kSpan),
                                 span_bytes({1, size_, 0}));
    scaled_ = own.take<float>(kernels::kMaxQueries, size_);
    partials_ = own.take<float>(2, kernels::kMaxQueries * partial_floats_);
    planner.need_per_thread(own.size());
  }

  void operator()(const Frame& frame) const {
    const int segments = frame.step.segments.size();
    frame.parallel(segments * (result_.width / size_), [&](int task, int thread) {
      attend(frame, frame.step.segments[task % segments], task / segments * size_,
             frame.thread_scratch[thread]);
    });
  }

 private:
  // The head begins at `column`.
  void attend(const Frame& frame, const Segment& segment, int column, std::byte* scratch) const {
    const auto head = [&](Value value, int token) {
      return frame[value][segment.first_row + token] + column;
    };
    std::vector<std::byte*> pages(divide_up(segment.rows, kernels::kSpan));
    for (size_t span = 0; span < pages.size(); ++span) pages[span] = spans_.in(scratch)[span];
    const kernels::Spans spans{pages.data(), 0, 0};
    for (int token = 0; token < segment.rows; ++token) {
      frame.kernels.store_key_value(spans, size_, token, head(keys_, token), head(values_, token));
    }

    // A query at the last position sees them all.
    int positions[kernels::kMaxQueries];
    std::fill_n(positions, kernels::kMaxQueries, segment.rows - 1);
    const Rows<float> scaled = scaled_.in(scratch);
    float *merged = partials_.in(scratch)[0], *next = partials_.in(scratch)[1];
    for (int first = 0; first < segment.rows; first += kernels::kMaxQueries) {
      const int count = std::min(kernels::kMaxQueries, segment.rows - first);
      for (int q = 0; q < count; ++q) {
        const float* query = head(queries_, first + q);
        std::transform(query, query + size_, scaled[q], [&](float x) { return x * scale_; });
      }
      const kernels::Attention job{spans, size_, segment.rows, scaled[0], positions, count};
      frame.kernels.attend_block(job, 0, merged);
      for (int block = 1; block * kernels::kBlockPositions < segment.rows; ++block) {
        frame.kernels.attend_block(job, block, next);
        frame.kernels.merge_partials(merged, next, count, size_);
      }
      for (int q = 0; q < count; ++q) {
        frame.kernels.finish_partial(merged + q * partial_floats_, size_, head(result_, first + q));
      }
    }
  }

  int size_;
  float scale_;
  Value queries_, keys_, values_, result_;
  int partial_floats_;
  Place<std::byte> spans_;
  Place<float> scaled_, partials_;
};

}  // namespace

Node lower(const op::WholeAttention& attention, const Operation& operation, Planner& planner) {
  return WholeAttentionNode(attention, operation, planner);
}

}  // namespace edge0::cpu
