#include "backends/ggml/ggml_executor.h"

#include <atomic>
#include <numeric>
#include <utility>

#include "backends/ggml/lane.h"
#include "backends/ggml/programs.h"
#include "backends/ggml/replicas.h"
#include "base/arithmetic.h"

namespace edge0::ggml {
namespace {

// A wrong guess wastes a whole step, and a right one saves a fraction of one. So the device runs
// ahead only after so many steps in a row have taken the likeliest tokens.
constexpr int kRightGuessesToRunAhead = 8;

// The same work in the order of the replicas. `outputs` gets the new row of each output.
SeatedStep in_replica_order(const Step& step, const std::vector<Seat>& seats,
                            std::vector<int>& outputs) {
  struct Entry {
    Segment segment;
    Seat seat;
    int first_output;
  };
  std::map<int, Entry> by_replica;
  int outputs_before = 0;
  for (const Segment& segment : step.segments) {
    const Seat& seat = seats[step.index_of(segment)];
    by_replica[seat.replica] = {segment, seat, outputs_before};
    outputs_before += segment.outputs;
  }
  SeatedStep sorted;
  outputs.resize(step.outputs);
  for (auto& [replica, entry] : by_replica) {
    Segment& segment = entry.segment;
    const auto tokens = step.tokens.begin() + segment.first_row;
    segment.first_row = sorted.rows();
    sorted.tokens.insert(sorted.tokens.end(), tokens, tokens + segment.rows);
    sorted.segments.push_back(segment);
    sorted.seats.push_back(entry.seat);
    const auto moved = outputs.begin() + entry.first_output;
    std::iota(moved, moved + segment.outputs, sorted.outputs);
    sorted.outputs += segment.outputs;
  }
  return sorted;
}

class GgmlExecutor : public Executor {
 public:
  GgmlExecutor(std::shared_ptr<Ledger> ledger, const Graph& graph, const ModelOptions& options,
               const CancelFlag* cancel)
      : ledger_(std::move(ledger)),
        layout_(graph, options),
        bounds_(layout_),
        queue_(ledger_, options, Queue::own_bytes(options, bounds_.operation_bytes)),
        workspace_(
            Buffer::on(layout_.device, ledger_, Purpose::kWorkspace, bounds_.workspace_bytes)),
        state_(Buffer::on(layout_.device, ledger_, Purpose::kSessionState, layout_.replicas_bytes)),
        replicas_(ledger_, layout_, queue_),
        programs_(ledger_, layout_, bounds_),
        lanes_{Lane(ledger_, layout_, bounds_), Lane(ledger_, layout_, bounds_)} {
    layout_.workspace = workspace_.address();
    layout_.replicas = state_.address();
    layout_.dense.allocate(layout_.device, ledger_, Purpose::kResidentWeights);
    layout_.experts.allocate(layout_.device, ledger_, Purpose::kExperts);
    if (options.expert_slots > 0) streamed_.emplace(ledger_, graph, options, queue_);
    for (const Weights* weights : {&layout_.dense, &layout_.experts}) {
      weights->read(lanes_[0].inputs, Lane::bytes(layout_, bounds_), cancel);
    }
  }

  ~GgmlExecutor() override { queue_.synchronize(); }

  // While the caller samples and delivers one token, the device may be computing the next step
  // already, from the likeliest token. If the caller then asks for that step, it only has to wait.
  void run(const Step& asked) override {
    if (asked.cancelled()) throw StepCancelled{};
    const SeatedStep step = in_replica_order(asked, replicas_.seat(asked), output_rows_);
    const bool as_guessed = std::exchange(guessed_, {}) == identity_of(step);
    const bool is_under_way = as_guessed && right_guesses_ == kRightGuessesToRunAhead;
    right_guesses_ = as_guessed ? std::min(right_guesses_ + 1, kRightGuessesToRunAhead) : 0;
    lane_ = 1 - lane_;
    steps_ahead_ += is_under_way;
    if (!is_under_way) start(step, lanes_[lane_], /*on_guesses=*/false);

    std::optional<SeatedStep> next = step_after(step);
    if (next && right_guesses_ == kRightGuessesToRunAhead) {
      for (const Segment& segment : next->segments) {
        replicas_.prepare_guess(next->seat(segment), segment.position);
      }
      start(*next, lanes_[1 - lane_], /*on_guesses=*/true);
    }
    lanes_[lane_].await(queue_);
    if (!next) return;
    std::copy_n(lanes_[lane_].guesses, next->rows(), next->tokens.begin());
    guessed_ = identity_of(*next);
  }

  void write_back(const Sequence& sequence) override { replicas_.write_back(sequence); }
  void release(const Sequence& sequence, bool sound) override {
    replicas_.release(sequence, sound);
  }
  int64_t steps_ahead() const override { return steps_ahead_; }

  const float* logits(int row) const override {
    return lanes_[lane_].logits + size_t(output_rows_[row]) * layout_.graph.vocabulary();
  }

  ExpertActivity expert_activity() const override {
    return streamed_ ? streamed_->activity() : ExpertActivity{};
  }

 private:
  std::vector<int64_t> identity_of(const SeatedStep& step) const {
    std::vector<int64_t> identity = shape_of(layout_, step);
    for (const Segment& segment : step.segments) identity.push_back(segment.position);
    identity.insert(identity.end(), step.tokens.begin(), step.tokens.end());
    identity.push_back(replicas_.changes());
    return identity;
  }

  std::optional<SeatedStep> step_after(SeatedStep step) const {
    if (!can_guess_after(layout_, step)) return std::nullopt;
    for (Segment& segment : step.segments) {
      if (++segment.position == layout_.options.context) return std::nullopt;
    }
    for (Seat& seat : step.seats) {
      if (layout_.graph.recurrent()) seat.read_version = seat.write_version();
    }
    return step;
  }

  // On guesses, the tokens are those that the step before leaves on the device.
  void start(const SeatedStep& step, const Lane& lane, bool on_guesses) {
    const Program& program = programs_.find(step);
    const ggml_backend_t queue = queue_.handle();
    lane.await(queue_);
    for (const auto& [offset, fill] : program.inputs) fill(step, lane.inputs + offset);
    const size_t skipped = on_guesses ? round_up(sizeof(int32_t) * step.rows(), kAlignment) : 0;
    (layout_.workspace + skipped)
        .write(lane.inputs + skipped, program.input_bytes - skipped, queue);

    const ModelOptions& options = layout_.options;
    queue_.use_threads(step.is_prefill() ? options.prefill_threads : options.threads);
    for (const auto& [graph, then] : program.stages) {
      queue_.start(graph);
      if (then) streamed_->run(*then, step);
    }

    if (program.logits) {
      Address::of(program.logits).read(lane.logits, ggml_nbytes(program.logits), queue);
    }
    if (can_guess_after(layout_, step)) {
      layout_.workspace.read(lane.guesses, sizeof(int32_t) * step.rows(), queue);
    }
    if (lane.done) ggml_backend_event_record(lane.done.get(), queue);
  }

  std::shared_ptr<Ledger> ledger_;
  Layout layout_;
  Bounds bounds_;
  Queue queue_;
  Buffer workspace_, state_;
  Replicas replicas_;
  Programs programs_;
  std::array<Lane, 2> lanes_;
  std::optional<StreamedExperts> streamed_;

  int lane_ = 0;                  // of the last step
  std::vector<int> output_rows_;  // in its logits
  std::vector<int64_t> guessed_;  // the identity of the step that is likely to follow it, if any
  int right_guesses_ = 0;
  std::atomic<int64_t> steps_ahead_{0};
};

}  // namespace

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options) {
  Layout layout(graph, options);
  const Bounds bounds(layout);
  BytesByPurpose bytes = PageCopier::plan_memory(layout);
  if (options.expert_slots > 0) bytes += StreamedExperts::plan_memory(graph, options);
  bytes.of(Purpose::kResidentWeights) += layout.dense.bytes();
  bytes.of(Purpose::kExperts) += layout.experts.bytes();
  bytes.of(Purpose::kSessionState) += layout.replicas_bytes;
  bytes.of(Purpose::kWorkspace) +=
      bounds.workspace_bytes + Queue::own_bytes(options, bounds.operation_bytes);
  bytes.of(Purpose::kTransfer) += 2 * Lane::bytes(layout, bounds);
  bytes.of(Purpose::kMetadata) += Programs::kKept * bounds.metadata_bytes;
  return bytes;
}

std::unique_ptr<Executor> load(std::shared_ptr<Ledger> ledger, const Graph& graph,
                               const ModelOptions& options, const CancelFlag* cancel) {
  return std::make_unique<GgmlExecutor>(std::move(ledger), graph, options, cancel);
}

}  // namespace edge0::ggml
