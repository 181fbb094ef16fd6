#include "stock/stock_executor.h"

#include <numeric>
#include <utility>

#include "arithmetic.h"
#include "stock/lane.h"
#include "stock/programs.h"

namespace edge0::stock {
namespace {

// A wrong guess wastes a whole step, and a right one saves a fraction of one. So the device runs
// ahead only after so many steps in a row have taken the likeliest tokens.
constexpr int kRightGuessesToRunAhead = 8;

// The same work with its segments in the order of their states, so that a batch keeps its shape
// whichever turn asks first. `outputs` gets the new row of each output.
Step in_state_order(const Step& step, std::vector<int>& outputs) {
  std::map<int64_t, std::pair<Segment, int>> by_state;
  int first_output = 0;
  for (const Segment& segment : step.segments) {
    by_state[DeviceState::of(segment).id] = {segment, first_output};
    first_output += segment.outputs;
  }
  Step sorted;
  outputs.resize(step.outputs);
  for (auto& [id, entry] : by_state) {
    auto& [segment, first] = entry;
    const auto tokens = step.tokens.begin() + std::exchange(segment.first_row, sorted.rows());
    sorted.tokens.insert(sorted.tokens.end(), tokens, tokens + segment.rows);
    sorted.segments.push_back(segment);
    std::iota(outputs.begin() + first, outputs.begin() + first + segment.outputs, sorted.outputs);
    sorted.outputs += segment.outputs;
  }
  return sorted;
}

class StockExecutor : public DeviceExecutor {
 public:
  StockExecutor(std::shared_ptr<Ledger> ledger, const Graph& graph, const ModelOptions& options,
                const CancelFlag* cancel)
      : ledger_(std::move(ledger)),
        layout_(graph, options),
        bounds_(layout_),
        backend_(ledger_, options, Backend::own_bytes(options, bounds_.operation_bytes)),
        workspace_(
            Buffer::on(layout_.device, ledger_, Purpose::kWorkspace, bounds_.workspace_bytes)),
        programs_(ledger_, layout_, bounds_),
        lanes_{Lane(ledger_, layout_, bounds_), Lane(ledger_, layout_, bounds_)} {
    layout_.workspace = workspace_.address();
    layout_.dense.allocate(layout_.device, ledger_, Purpose::kResidentWeights);
    layout_.experts.allocate(layout_.device, ledger_, Purpose::kExperts);
    if (options.expert_slots > 0) streamed_.emplace(ledger_, graph, options, backend_);
    for (const Weights* weights : {&layout_.dense, &layout_.experts}) {
      weights->read(lanes_[0].inputs, Lane::bytes(layout_, bounds_), cancel);
    }
  }

  ~StockExecutor() override { backend_.synchronize(); }

  std::unique_ptr<StateMemory> allocate_state() const override {
    return std::make_unique<DeviceState>(ledger_, layout_);
  }

  // While the caller samples and delivers one token, the device may be computing the next step
  // already, from the likeliest token. If the caller then asks for that step, it only has to wait.
  void run(const Step& asked) override {
    if (asked.cancelled()) throw StepCancelled{};
    const Step step = in_state_order(asked, output_rows_);
    const bool as_guessed = std::exchange(guessed_, {}) == identity_of(step);
    const bool is_under_way = as_guessed && right_guesses_ == kRightGuessesToRunAhead;
    right_guesses_ = as_guessed ? std::min(right_guesses_ + 1, kRightGuessesToRunAhead) : 0;
    lane_ = 1 - lane_;
    if (!is_under_way) start(step, lanes_[lane_], /*on_guesses=*/false);

    std::optional<Step> next = step_after(step);
    if (next && right_guesses_ == kRightGuessesToRunAhead) {
      start(*next, lanes_[1 - lane_], /*on_guesses=*/true);
    }
    lanes_[lane_].await(backend_);
    if (!next) return;
    std::copy_n(lanes_[lane_].guesses, next->rows(), next->tokens.begin());
    guessed_ = identity_of(*next);
  }

  void exchange(StateMemory& memory, const Exchange& exchange) override {
    backend_.synchronize();
    guessed_.clear();
    const Address own = static_cast<DeviceState&>(memory).buffer.address() +
                        layout_.state_offset(exchange.operation, exchange.first);
    const size_t size = exchange.count * layout_.state[exchange.operation].unit_bytes;
    exchange.inward ? own.write(exchange.common, size) : own.read(exchange.common, size);
  }

  const float* logits(int row) const override {
    return lanes_[lane_].logits + size_t(output_rows_[row]) * layout_.graph.vocabulary();
  }

  ExpertActivity expert_activity() const override {
    return streamed_ ? streamed_->activity() : ExpertActivity{};
  }

 private:
  std::vector<int64_t> identity_of(const Step& step) const {
    std::vector<int64_t> identity = shape_of(layout_, step);
    for (const Segment& segment : step.segments) identity.push_back(segment.position);
    identity.insert(identity.end(), step.tokens.begin(), step.tokens.end());
    return identity;
  }

  std::optional<Step> step_after(Step step) const {
    if (!can_guess_after(layout_, step)) return std::nullopt;
    for (Segment& segment : step.segments) {
      if (++segment.position == layout_.options.context) return std::nullopt;
    }
    return step;
  }

  // On guesses, the tokens are those that the step before leaves on the device.
  void start(const Step& step, const Lane& lane, bool on_guesses) {
    const Program& program = programs_.find(step);
    const ggml_backend_t queue = backend_.handle();
    lane.await(backend_);
    for (const auto& [offset, fill] : program.inputs) fill(step, lane.inputs + offset);
    const size_t skipped = on_guesses ? round_up(sizeof(int32_t) * step.rows(), kAlignment) : 0;
    (layout_.workspace + skipped)
        .write(lane.inputs + skipped, program.input_bytes - skipped, queue);

    const ModelOptions& options = layout_.options;
    backend_.use_threads(step.is_prefill() ? options.prefill_threads : options.threads);
    for (const auto& [graph, then] : program.stages) {
      backend_.start(graph);
      if (then) streamed_->run(*then, step);
    }

    if (program.logits) {
      Address::of(program.logits).read(lane.logits, ggml_nbytes(program.logits), queue);
    }
    if (can_guess_after(layout_, step)) {
      layout_.workspace.read(lane.guesses, sizeof(int32_t) * step.rows(), queue);
    }
    if (lane.done) ggml_backend_event_record(lane.done.get(), queue);
    for (const Segment& segment : step.segments) DeviceState::of(segment).last_write = lane.done;
  }

  std::shared_ptr<Ledger> ledger_;
  Layout layout_;
  Bounds bounds_;
  Backend backend_;
  Buffer workspace_;
  Programs programs_;
  std::array<Lane, 2> lanes_;
  std::optional<StreamedExperts> streamed_;

  int lane_ = 0;                  // of the last step
  std::vector<int> output_rows_;  // in its logits
  std::vector<int64_t> guessed_;  // the identity of the step that is likely to follow it, if any
  int right_guesses_ = 0;
};

}  // namespace

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options) {
  Layout layout(graph, options);
  const Bounds bounds(layout);
  BytesByPurpose bytes{};
  if (options.expert_slots > 0) bytes = StreamedExperts::plan_memory(graph, options);
  bytes.of(Purpose::kResidentWeights) += layout.dense.bytes();
  bytes.of(Purpose::kExperts) += layout.experts.bytes();
  bytes.of(Purpose::kSessionState) += layout.state_bytes;
  bytes.of(Purpose::kWorkspace) +=
      bounds.workspace_bytes + Backend::own_bytes(options, bounds.operation_bytes);
  bytes.of(Purpose::kTransfer) += 2 * Lane::bytes(layout, bounds);
  bytes.of(Purpose::kMetadata) += Programs::kKept * bounds.metadata_bytes;
  return bytes;
}

std::unique_ptr<DeviceExecutor> load(std::shared_ptr<Ledger> ledger, const Graph& graph,
                                     const ModelOptions& options, const CancelFlag* cancel) {
  return std::make_unique<StockExecutor>(std::move(ledger), graph, options, cancel);
}

}  // namespace edge0::stock
