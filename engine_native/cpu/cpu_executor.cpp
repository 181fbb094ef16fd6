#include "cpu/cpu_executor.h"

#include <optional>

#include "cpu/plan.h"

namespace edge0::cpu {
namespace {

int most_threads(const ModelOptions& options) {
  return std::max(options.threads, options.prefill_threads);
}

std::vector<TensorRef> resident_experts(const Graph& graph, const ModelOptions& options) {
  std::vector<TensorRef> stacks;
  if (options.expert_slots > 0) return stacks;
  for (const op::Experts& layer : graph.expert_layers()) {
    stacks.insert(stacks.end(), {layer.weights.gate, layer.weights.up, layer.weights.down});
  }
  return stacks;
}

size_t all_scratch_bytes(const Plan& plan, const ModelOptions& options) {
  return plan.scratch_bytes() + most_threads(options) * plan.thread_bytes();
}

class CpuExecutor : public DeviceExecutor {
 public:
  CpuExecutor(std::shared_ptr<Ledger> ledger, const Graph& graph, const ModelOptions& options,
              const CancelFlag* cancel)
      : ledger_(std::move(ledger)),
        options_(options),
        plan_(graph, options),
        activations_(ledger_, Purpose::kWorkspace, plan_.activation_bytes()),
        values_(plan_.allocate()),
        scratch_(ledger_, Purpose::kWorkspace, all_scratch_bytes(plan_, options)),
        weights_(ledger_, Purpose::kResidentWeights, graph.dense_weights()),
        experts_(ledger_, Purpose::kExperts, resident_experts(graph, options)),
        pool_(most_threads(options)) {
    if (options.expert_slots > 0) slots_.emplace(ledger_, graph, options);
    weights_.read(pool_, most_threads(options), cancel);
    experts_.read(pool_, most_threads(options), cancel);
  }

  std::unique_ptr<StateMemory> allocate_state() const override {
    return std::make_unique<HostState>(ledger_, Purpose::kSessionState, plan_.state_bytes());
  }

  void run(const Step& step) override {
    plan_.run({step,
               kernels::best(),
               values_,
               weights_,
               experts_,
               slots_ ? &*slots_ : nullptr,
               scratch_.data(),
               {scratch_.data() + plan_.scratch_bytes(), plan_.thread_bytes()},
               pool_,
               step.is_prefill() ? options_.prefill_threads : options_.threads});
  }

  void exchange(StateMemory& memory, const Exchange& exchange) override {
    plan_.exchange(static_cast<HostState&>(memory).data(), exchange);
  }

  const float* logits(int row) const override { return values_.back()[row]; }

  ExpertActivity expert_activity() const override {
    return slots_ ? slots_->activity() : ExpertActivity{};
  }

 private:
  std::shared_ptr<Ledger> ledger_;
  ModelOptions options_;
  Plan plan_;
  Reservation activations_;
  std::vector<Rows<float>> values_;
  HostMemory scratch_;
  Weights weights_, experts_;
  std::optional<ExpertSlots> slots_;
  ThreadPool pool_;
};

}  // namespace

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options) {
  const Plan plan(graph, options);
  BytesByPurpose bytes{};
  bytes.of(Purpose::kResidentWeights) = Weights::bytes(graph.dense_weights());
  bytes.of(Purpose::kExperts) = Weights::bytes(resident_experts(graph, options));
  bytes.of(Purpose::kSessionState) = plan.state_bytes();
  bytes.of(Purpose::kWorkspace) = plan.activation_bytes() + all_scratch_bytes(plan, options);
  if (options.expert_slots > 0) {
    const ExpertSlots::Sizes sizes = ExpertSlots::sizes(graph, options.expert_slots);
    bytes.of(Purpose::kExperts) = sizes.slot_bytes();
    bytes.of(Purpose::kStaging) = sizes.staging_bytes();
  }
  return bytes;
}

std::unique_ptr<DeviceExecutor> load(std::shared_ptr<Ledger> ledger, const Graph& graph,
                                     const ModelOptions& options, const CancelFlag* cancel) {
  return std::make_unique<CpuExecutor>(std::move(ledger), graph, options, cancel);
}

}  // namespace edge0::cpu
