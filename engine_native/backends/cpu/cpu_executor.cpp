#include "backends/cpu/cpu_executor.h"

#include <optional>

#include "backends/cpu/plan.h"
#include "base/error.h"

namespace edge0::cpu {
namespace {

std::vector<TensorRef> resident_experts(const Graph& graph, const ModelOptions& options) {
  std::vector<TensorRef> stacks;
  if (options.expert_slots > 0) return stacks;
  for (const op::Experts& layer : graph.expert_layers()) {
    stacks.insert(stacks.end(), {layer.weights.gate, layer.weights.up, layer.weights.down});
  }
  return stacks;
}

size_t all_scratch_bytes(const Plan& plan, const ModelOptions& options) {
  return plan.scratch_bytes() + options.most_threads() * plan.thread_bytes();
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
      : ledger_(std::move(ledger)),
        options_(options),
        plan_(graph, options),
        activations_(ledger_, Purpose::kWorkspace, plan_.activation_bytes()),
        values_(plan_.values_in(activations_.data())),
        scratch_(ledger_, Purpose::kWorkspace, all_scratch_bytes(plan_, options)),
        weights_(ledger_, Purpose::kResidentWeights, graph.dense_weights()),
        experts_(ledger_, Purpose::kExperts, resident_experts(graph, options)),
        pool_(pool),
        hidden_(graph.hidden()) {
    if (base) weights_.borrow(base->weights_);
    if (options.expert_slots > 0) slots_.emplace(ledger_, graph, options);
    weights_.read(pool_, options.most_threads(), cancel);
    experts_.read(pool_, options.most_threads(), cancel);
  }

  void run(const Step& step) override {
    std::vector<std::vector<PageTable>> tables;
    for (const Segment& segment : step.segments) tables.push_back(page_tables(segment));
    plan_.run({step,
               tables,
               *options_.cpu_kernels,
               values_,
               weights_,
               experts_,
               slots_ ? &*slots_ : nullptr,
               scratch_.data(),
               {scratch_.data() + plan_.scratch_bytes(), plan_.thread_bytes()},
               pool_,
               step.is_prefill() ? options_.prefill_threads : options_.threads});
  }

  const float* logits(int row) const override { return values_.back()[row]; }
  const float* hidden(int row) const override { return values_[hidden_.id][row]; }

  ExpertActivity expert_activity() const override {
    return slots_ ? slots_->activity() : ExpertActivity{};
  }

 private:
  std::shared_ptr<Ledger> ledger_;
  ModelOptions options_;
  Plan plan_;
  HostMemory activations_;
  std::vector<Rows<float>> values_;
  HostMemory scratch_;
  Weights weights_, experts_;
  std::optional<ExpertSlots> slots_;
  ThreadPool& pool_;
  Value hidden_;
};

}  // namespace

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options) {
  const Plan plan(graph, options);
  BytesByPurpose bytes{};
  bytes.of(Purpose::kResidentWeights) = Weights::bytes(graph.dense_weights());
  bytes.of(Purpose::kExperts) = Weights::bytes(resident_experts(graph, options));
  bytes.of(Purpose::kWorkspace) = plan.activation_bytes() + all_scratch_bytes(plan, options);
  if (options.expert_slots > 0) {
    const ExpertSlots::Sizes sizes = ExpertSlots::sizes(graph, options.expert_slots);
    bytes.of(Purpose::kExperts) = sizes.slot_bytes();
    bytes.of(Purpose::kStaging) = sizes.staging_bytes();
  }
  return bytes;
}

std::unique_ptr<Executor> load(std::shared_ptr<Ledger> ledger, const Graph& graph,
                               const ModelOptions& options, ThreadPool& pool, const Executor* base,
                               const CancelFlag* cancel) {
  const auto* lender = dynamic_cast<const CpuExecutor*>(base);
  require(lender || !graph.borrows(), Category::kInvalidArgument,
          "the graph borrows weights, so it needs a base on our CPU kernels");
  return std::make_unique<CpuExecutor>(std::move(ledger), graph, options, pool, lender, cancel);
}

}  // namespace edge0::cpu
