#include "model.h"

#include "cpu/cpu_executor.h"
#include "error.h"
#include "hand_over.h"
#include "stock/stock_executor.h"

namespace edge0 {
namespace {

void require_range(const char* name, int value, int least, int most) {
  require(value >= least && value <= most, Category::kInvalidArgument, name, " must be from ",
          least, " to ", most, ", not ", value);
}

void validate(const Graph& graph, const ModelOptions& options) {
  graph.require_complete();
  require_range("context", options.context, 1, 1 << 24);
  require_range("step_rows", options.step_rows, 1, 1 << 16);
  require_range("step_outputs", options.step_outputs, 1, options.step_rows);
  require_range("threads", options.threads, 1, 1024);
  require_range("prefill_threads", options.prefill_threads, 1, 1024);
  require_range("checkpoints", options.checkpoints, 0, 64);
  const auto& layers = graph.expert_layers();
  require_range("expert_slots", options.expert_slots, 0, layers.empty() ? 0 : layers[0].count());
  find_device(options.device);
  if (!options.prefill_device.empty()) find_device(options.prefill_device);
}

bool has_own_kernels(const ModelOptions& options) {
  return !options.stock_kernels && options.device == cpu_device().name;
}

ModelOptions for_prefill(ModelOptions options) {
  options.device = options.prefill_device;
  options.stock_kernels = true;
  return options;
}

}  // namespace

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options) {
  validate(graph, options);
  const auto plan = has_own_kernels(options) ? cpu::plan_memory : stock::plan_memory;
  BytesByPurpose bytes = plan(graph, options);
  if (options.prefill_device.empty()) return bytes;
  const BytesByPurpose replica = stock::plan_memory(graph, for_prefill(options));
  for (size_t purpose = 0; purpose < bytes.size(); ++purpose) bytes[purpose] += replica[purpose];
  bytes.of(Purpose::kTransfer) += hand_over_bytes(graph);
  return bytes;
}

Model::Model(std::shared_ptr<Ledger> ledger, const Graph& graph, const ModelOptions& options,
             const CancelFlag* cancel)
    : options_(options),
      vocabulary_(graph.vocabulary()),
      state_versions_(graph.recurrent() ? options.state_versions() : 0) {
  validate(graph, options);
  const auto load = has_own_kernels(options) ? cpu::load : stock::load;
  auto decoder = load(ledger, graph, options, cancel);
  executor_ = options.prefill_device.empty()
                  ? std::move(decoder)
                  : hand_over(ledger, graph, std::move(decoder),
                              stock::load(ledger, graph, for_prefill(options), cancel));
}

State Model::create_state() const {
  const auto owner = executor();
  return State(state_versions_, owner->allocate_state(), owner);
}

bool Model::step(const std::vector<Input>& inputs) {
  const auto owner = executor();
  require(!inputs.empty(), Category::kInvalidArgument, "a step needs a segment");
  Step step;
  for (const Input& input : inputs) {
    check(input, step, owner);
    State& state = *input.state;
    step.segments.push_back({state.memory_.get(), state.position(), step.rows(),
                             static_cast<int>(input.tokens.size()), input.outputs,
                             state.current_version(), state.take_version(), input.cancel});
    step.tokens.insert(step.tokens.end(), input.tokens.begin(), input.tokens.end());
    step.outputs += input.outputs;
  }
  outputs_ = 0;
  try {
    owner->run(step);
  } catch (const StepCancelled&) {
    return false;
  }
  outputs_ = step.outputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].state->advance(step.segments[i].rows, step.segments[i].write_version);
  }
  return true;
}

void Model::check(const Input& input, const Step& step,
                  const std::shared_ptr<Executor>& owner) const {
  const State& state = *input.state;
  require(state.memory_ && state.owner_.lock() == owner, Category::kInvalidArgument,
          "the state is closed, or belongs to another model");
  for (const Segment& earlier : step.segments) {
    require(earlier.memory != state.memory_.get(), Category::kInvalidArgument,
            "a state is in the step twice");
  }
  const int rows = input.tokens.size();
  require_range("a segment's tokens", rows, 1, options_.step_rows - step.rows());
  require_range("a segment's outputs", input.outputs, 0,
                std::min(rows, options_.step_outputs - step.outputs));
  require(state.position() + rows <= options_.context, Category::kCapacityExceeded,
          state.position() + rows, " tokens do not fit the context of ", options_.context);
  for (int32_t token : input.tokens) require_range("a token", token, 0, vocabulary_ - 1);
}

const float* Model::logits(int row) const {
  require(row >= 0 && row < outputs_, Category::kInvalidArgument, "the last step has no output ",
          row);
  return executor()->logits(row);
}

ExpertActivity Model::expert_activity() const { return executor()->expert_activity(); }

void Model::close() { std::atomic_store(&executor_, {}); }

std::shared_ptr<Executor> Model::executor() const {
  auto open = std::atomic_load(&executor_);
  require(open != nullptr, Category::kInvalidArgument, "the model is closed");
  return open;
}

}  // namespace edge0
