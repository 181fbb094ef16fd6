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

// A step that nobody asks for wastes all its time, and running ahead saves a fraction of one. So
// the device does it only after so many steps in a row would have been the right ones.
constexpr int kStreakToRunAhead = 8;

int extended(int streak, bool goes_on) {
  return goes_on ? std::min(streak + 1, kStreakToRunAhead) : 0;
}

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
  sorted.sequel = step.sequel;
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

  // While the caller commits one token and schedules, the device may be computing the next step
  // already. If the caller then asks for that step, it only has to wait.
  void run(const Step& asked) override {
    if (asked.cancelled()) throw StepCancelled{};
    SeatedStep step = in_replica_order(asked, replicas_.seat(asked), output_rows_);
    const std::optional<Outlook> outlook = std::exchange(outlook_, std::nullopt);
    const bool follows = outlook && outlook->identity == identity_of(step);
    const bool has_its_tokens = follows && outlook->step.tokens == step.tokens;
    steady_steps_ = extended(steady_steps_, follows);
    right_guesses_ = extended(right_guesses_, follows && outlook->guesses == step.tokens);
    lane_ = 1 - lane_;
    if (has_its_tokens && outlook->started) {
      ++steps_ahead_;
    } else {
      start(step, lanes_[lane_], /*on_guesses=*/false);
    }

    const bool guesses = guesses_after(layout_, step);
    outlook_ = outlook_after(std::move(step));
    if (outlook_ && guesses && right_guesses_ == kStreakToRunAhead)
      start_ahead(/*on_guesses=*/true);
    lanes_[lane_].await(queue_);
    if (outlook_ && guesses) {
      outlook_->guesses.assign(lanes_[lane_].guesses, lanes_[lane_].guesses + asked.rows());
      outlook_->step.tokens = outlook_->guesses;
    }
  }

  void anticipate(const std::vector<int32_t>& tokens) override {
    if (!outlook_ || outlook_->started || steady_steps_ < kStreakToRunAhead) return;
    if (outlook_->identity != identity_of(outlook_->step)) return;
    for (size_t i = 0; i < tokens.size(); ++i) outlook_->step.tokens[output_rows_[i]] = tokens[i];
    start_ahead(/*on_guesses=*/false);
  }

  void write_back(const Sequence& sequence) override { replicas_.write_back(sequence); }
  void release(const Sequence& sequence, bool sound) override {
    replicas_.release(sequence, sound);
  }
  int64_t steps_ahead() const override { return steps_ahead_; }

  const float* logits(int row) const override {
    return lanes_[lane_].logits + size_t(output_rows_[row]) * layout_.graph.output().width;
  }

  ExpertActivity expert_activity() const override {
    return streamed_ ? streamed_->activity() : ExpertActivity{};
  }

 private:
  // The step that is likely to follow the last one.
  struct Outlook {
    SeatedStep step;
    Shape identity;
    std::vector<int32_t> guesses{};  // the likeliest tokens, if the device picked them
    bool started = false;
  };

  // All that decides what a step computes, but for its tokens.
  Shape identity_of(const SeatedStep& step) const {
    Shape identity = shape_of(layout_, step);
    for (const Segment& segment : step.segments) identity.push_back(segment.position);
    identity.push_back(replicas_.changes());
    return identity;
  }

  std::optional<Outlook> outlook_after(SeatedStep step) const {
    if (!can_run_ahead(layout_, step)) return std::nullopt;
    for (Segment& segment : step.segments) {
      if (++segment.position == layout_.options.context) return std::nullopt;
    }
    for (Seat& seat : step.seats) {
      if (layout_.graph.recurrent()) seat.read_version = seat.write_version();
    }
    Shape identity = identity_of(step);
    return Outlook{std::move(step), std::move(identity)};
  }

  void start_ahead(bool on_guesses) {
    const SeatedStep& step = outlook_->step;
    for (const Segment& segment : step.segments) {
      replicas_.prepare_guess(step.seat(segment), segment.position);
    }
    start(step, lanes_[1 - lane_], on_guesses);
    outlook_->started = true;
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
    if (guesses_after(layout_, step)) {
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
  std::optional<Outlook> outlook_;
  int steady_steps_ = 0, right_guesses_ = 0;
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
