#include "backends/cpu/cpu_executor.h"

#include <atomic>
#include <optional>

#include "backends/cpu/dense_stream.h"
#include "backends/cpu/workspace.h"
#include "base/error.h"
#include "experts/allowance.h"

namespace edge0::cpu {
namespace {

// A long step's workspace is made for a multiple of this, so that the next one may fit it too.
constexpr int kRowMultiple = 64;

std::vector<TensorRef> resident_experts(const Graph& graph, const ModelOptions& options) {
  std::vector<TensorRef> stacks;
  if (options.expert_slots > 0) return stacks;
  for (const op::Experts& layer : graph.expert_layers()) {
    stacks.insert(stacks.end(), {layer.weights.gate, layer.weights.up, layer.weights.down});
  }
  return stacks;
}

Plan plan_for(int rows, const Graph& graph, ModelOptions options, const Placement& placement) {
  options.step_rows = rows;
  return Plan(graph, options, placement);
}

// Of the workspace that stays. Where slots grow, a longer step takes its own from them.
int standing_rows(const ModelOptions& options) {
  return options.slots_grow ? options.step_outputs : options.step_rows;
}

size_t sure_slot_bytes(const Graph& graph, const ModelOptions& options,
                       const Placement& placement) {
  const size_t slots = ExpertSlots::sizes(graph, options.expert_slots).slot_bytes();
  if (standing_rows(options) == options.step_rows) return slots;
  return std::max(slots, Plan(graph, options, placement).bytes());
}

// The kernels work in the pages themselves.
std::vector<PageTable> page_tables(const Segment& segment) {
  const Sequence& sequence = *segment.sequence;
  std::vector<PageTable> tables;
  for (const PageKind& shape : sequence.source().layout.kinds) {
    const int kind = tables.size();
    const PageRange read = shape.needed_at(segment.position);
    const PageRange written = shape.written_by(segment.position, segment.rows);
    PageTable& table = tables.emplace_back(PageTable{read.first, {}});
    for (int index = read.first; index < std::min(read.end, written.first); ++index) {
      table.pages.push_back(sequence.page(kind, index)->data());
    }
    for (int index = written.first; index < written.end; ++index) {
      Page& page = *sequence.page(kind, index);
      ++page.revision;
      table.pages.push_back(page.data());
    }
  }
  return tables;
}

class CpuExecutor : public Executor {
 public:
  CpuExecutor(std::shared_ptr<Ledger> ledger, const Graph& graph, const ModelOptions& options,
              ThreadPool& pool, const CpuExecutor* base, const CancelFlag* cancel)
      : graph_(graph),
        options_(options),
        placement_(graph, options),
        standing_(plan_for(standing_rows(options), graph, options, placement_)),
        standing_bytes_(ledger, Purpose::kWorkspace, standing_.plan.bytes()),
        weights_(ledger, Purpose::kResidentWeights, placement_.resident, *options.cpu_kernels),
        experts_(ledger, Purpose::kExperts, resident_experts(graph, options), *options.cpu_kernels),
        pool_(pool) {
    if (base) weights_.borrow(base->weights_);
    if (placement_.table_in_file) placement_.table_in_file->file->expect_random_reads();
    if (options.expert_slots > 0) slots_.emplace(ledger, graph, options);
    if (options.slots_grow) {
      sure_slot_bytes_ = sure_slot_bytes(graph, options, placement_);
      allowance_.emplace(ledger, sure_slot_bytes_, slots_->most_bytes(),
                         [this](size_t bytes) { slots_->resize(bytes); });
    }
    weights_.read(pool_, options.most_threads(), cancel);
    experts_.read(pool_, options.most_threads(), cancel);
    if (!placement_.streamed.empty()) {
      stream_.emplace(ledger, placement_, options.expert_read, weights_);
    }
  }

  // They are laid out for its own kernels.
  bool can_lend_weights(const ModelOptions& borrower) const {
    return !placement_.table_in_file && !stream_ && borrower.cpu_kernels == options_.cpu_kernels;
  }

  void run(const Step& step) override {
    if (allowance_) share_memory(step.rows());
    try {
      run_nodes(step);
    } catch (...) {
      end_step();
      throw;
    }
    end_step();
  }

  const float* logits(int row) const override { return workspace().values.back()[row]; }
  const float* hidden(int row) const override {
    return workspace().values[graph_.hidden().id][row];
  }

  ExpertActivity expert_activity() const override {
    return slots_ ? slots_->activity() : ExpertActivity{};
  }

  StorageUse storage_use() const override {
    StorageUse total;
    if (slots_) total += slots_->storage_use();
    if (stream_) total += stream_->storage_use();
    return total;
  }

  float step_progress() const override { return progress_.load(std::memory_order_relaxed); }

 private:
  const Workspace& workspace() const { return long_ ? *long_ : standing_; }

  // Gives the step a workspace, and the slots the rest.
  void share_memory(int rows) {
    const bool is_long = rows > standing_.plan.most_rows();
    const int wanted = is_long ? std::min(round_up(rows, kRowMultiple), options_.step_rows) : 0;
    if (wanted != (long_ ? long_->plan.most_rows() : 0)) {
      long_.reset();
      if (long_bytes_) allowance_->take_back(std::move(*long_bytes_));
      long_bytes_.reset();
      if (is_long) make_long_workspace(wanted);
    }
    allowance_->borrow_what_is_spare();
  }

  void make_long_workspace(int rows) {
    Plan plan = plan_for(rows, graph_, options_, placement_);
    // Fewer rows may pack worse than the most, which are known to fit.
    if (plan.bytes() > sure_slot_bytes_) plan = Plan(graph_, options_, placement_);
    long_bytes_.emplace(allowance_->set_aside(Purpose::kWorkspace, plan.bytes()));
    long_.emplace(std::move(plan));
  }

  void end_step() {
    if (slots_) slots_->end_step();
    progress_.store(0, std::memory_order_relaxed);
  }

  void run_nodes(const Step& step) {
    std::vector<std::vector<PageTable>> tables;
    for (const Segment& segment : step.segments) tables.push_back(page_tables(segment));
    const Frame frame{step,
                      tables,
                      *options_.cpu_kernels,
                      workspace().values,
                      weights_,
                      experts_,
                      slots_ ? &*slots_ : nullptr,
                      workspace().scratch(),
                      workspace().thread_scratch(),
                      pool_,
                      step.is_prefill() ? options_.prefill_threads : options_.threads};
    const std::vector<Node>& nodes = workspace().plan.nodes();
    for (size_t operation = 0; operation < nodes.size(); ++operation) {
      if (stream_) stream_->before(operation, step);
      nodes[operation](frame);
      if (stream_) stream_->after(operation);
      progress_.store((operation + 1.0f) / nodes.size(), std::memory_order_relaxed);
    }
  }

  const Graph graph_;
  const ModelOptions options_;
  const Placement placement_;
  const Workspace standing_;
  Reservation standing_bytes_;
  Weights weights_, experts_;
  std::optional<DenseStream> stream_;
  std::optional<ExpertSlots> slots_;
  std::optional<Allowance> allowance_;  // of slots that grow
  size_t sure_slot_bytes_ = 0;
  std::optional<Reservation> long_bytes_;
  std::optional<Workspace> long_;  // of the latest step, if that was long
  ThreadPool& pool_;
  // Each node writes it, so it has a cache line that no other thread of the pool reads.
  alignas(64) std::atomic<float> progress_{0};
};

}  // namespace

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options) {
  const Placement placement(graph, options);
  BytesByPurpose bytes{};
  bytes.of(Purpose::kResidentWeights) = Weights::bytes(placement.resident);
  bytes.of(Purpose::kExperts) = Weights::bytes(resident_experts(graph, options));
  bytes.of(Purpose::kWorkspace) =
      plan_for(standing_rows(options), graph, options, placement).bytes();
  bytes.of(Purpose::kStaging) = DenseStream::bytes(placement);
  if (options.expert_slots > 0) {
    bytes.of(Purpose::kExperts) = sure_slot_bytes(graph, options, placement);
    bytes.of(Purpose::kStaging) += ExpertSlots::sizes(graph, options.expert_slots).staging_bytes();
  }
  return bytes;
}

std::unique_ptr<Executor> load(std::shared_ptr<Ledger> ledger, const Graph& graph,
                               const ModelOptions& options, ThreadPool& pool, const Executor* base,
                               const CancelFlag* cancel) {
  const auto* lender = dynamic_cast<const CpuExecutor*>(base);
  require(!graph.borrows() || (lender && lender->can_lend_weights(options)),
          Category::kInvalidArgument,
          "the graph borrows weights, so it needs a base that keeps them, on the same CPU kernels");
  return std::make_unique<CpuExecutor>(std::move(ledger), graph, options, pool, lender, cancel);
}

}  // namespace edge0::cpu
