#include "model.h"

#include "backends/cpu/cpu_executor.h"
#include "backends/cpu/placement.h"
#include "backends/ggml/ggml_executor.h"
#include "base/error.h"

namespace edge0 {
namespace {

void require_range(const char* name, int value, int least, int most) {
  require(value >= least && value <= most, Category::kInvalidArgument, name, " must be from ",
          least, " to ", most, ", not ", value);
}

void validate(const Graph& graph, const ModelOptions& options) {
  graph.require_complete();
  require_range("context", options.context, 1, graph.positions() ? graph.positions() : 1 << 24);
  require_range("step_rows", options.step_rows, 1, 1 << 16);
  require_range("step_outputs", options.step_outputs, 1, options.step_rows);
  require_range("step_segments", options.step_segments, 1, 1024);
  require_range("threads", options.threads, 1, 1024);
  require_range("prefill_threads", options.prefill_threads, 1, 1024);
  require_range("checkpoints", options.checkpoints, 0, 64);
  const auto& layers = graph.expert_layers();
  require_range("expert_slots", options.expert_slots, 0, layers.empty() ? 0 : layers[0].count());
  find_device(options.device);
  if (!options.prefill_device.empty()) find_device(options.prefill_device);
  const bool has_own_kernels_only = !options.ggml_kernels && options.prefill_device.empty() &&
                                    options.device == cpu_device().name;
  require(has_own_kernels_only ||
              !(options.slots_grow || options.table_in_file || options.streamed_bytes > 0),
          Category::kInvalidArgument,
          "slots_grow, table_in_file and streamed_bytes need our CPU kernels");
  require(!options.slots_grow || options.expert_slots > 0, Category::kInvalidArgument,
          "slots_grow needs expert_slots");
}

// The options of each executor: the one that decodes, then any that prefills.
std::vector<ModelOptions> by_executor(const ModelOptions& options) {
  std::vector<ModelOptions> all{options};
  all[0].ggml_kernels |= options.device != cpu_device().name;
  if (!options.prefill_device.empty()) {
    ModelOptions& prefill = all.emplace_back(options);
    prefill.device = options.prefill_device;
    prefill.ggml_kernels = true;
  }
  return all;
}

Sequel sequel_of(const std::vector<Draw>& draws) {
  Sequel sequel = draws.empty() ? Sequel::kUnknown : Sequel::kLikeliest;
  for (const Draw& draw : draws) {
    if (draw.is_last) return Sequel::kUnknown;
    if (!draw.sampler->is_greedy() || draw.allowed.bits) sequel = Sequel::kDrawn;
  }
  return sequel;
}

}  // namespace

BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options) {
  validate(graph, options);
  BytesByPurpose total{};
  for (const ModelOptions& own : by_executor(options)) {
    const auto plan = own.ggml_kernels ? ggml::plan_memory : cpu::plan_memory;
    total += plan(graph, own);
  }
  return total;
}

size_t plan_sequence(const Graph& graph, const ModelOptions& options) {
  validate(graph, options);
  size_t bytes = 0;
  for (const PageKind& kind : StateLayout(graph).kinds) {
    bytes += Page::charge(find_device(options.device), kind.bytes) *
             kind.most_pages(options.context, options.step_rows, options.checkpoints);
  }
  return bytes;
}

size_t plan_streaming(const Graph& graph, const ModelOptions& options) {
  validate(graph, options);
  return cpu::Placement(graph, options).streamed_bytes();
}

Model::Model(std::shared_ptr<Ledger> ledger, const Graph& graph, const ModelOptions& options,
             const CancelFlag* cancel, const Model* base)
    : options_(options),
      vocabulary_(graph.vocabulary()),
      given_width_(graph.given_width()),
      whole_texts_(graph.whole_texts()) {
  validate(graph, options);
  output_width_ = graph.output().width;
  hidden_width_ = graph.hidden().width;
  pages_ = std::make_shared<PageSource>(
      PageSource{StateLayout(graph), ledger, find_device(options.device), options.checkpoints});
  loaded_ = std::make_shared<Loaded>();
  const Executor* lender = nullptr;
  if (base) {
    require_range("threads", options.most_threads(), 1, base->options_.most_threads());
    loaded_->base = base->loaded();
    loaded_->pool = loaded_->base->pool;
    lender = loaded_->base->executors.front().get();
  } else {
    loaded_->pool = std::make_shared<ThreadPool>(options.most_threads());
  }
  for (const ModelOptions& own : by_executor(options)) {
    loaded_->executors.push_back(
        own.ggml_kernels ? ggml::load(ledger, graph, own, cancel)
                         : cpu::load(ledger, graph, own, *loaded_->pool, lender, cancel));
  }
}

void Model::write_back(const Sequence& sequence) const {
  require_own(sequence);
  const auto open = loaded();
  for (const auto& executor : open->executors) executor->write_back(sequence);
}

SequenceRef Model::fork(const Sequence& sequence, int position) const {
  write_back(sequence);
  auto copy = std::make_shared<Sequence>(sequence);
  copy->rewind(position);
  return copy;
}

void Model::park(Sequence& sequence) const {
  require_own(sequence);
  const auto open = loaded();
  sequence.rest();
  for (const auto& executor : open->executors) executor->release(sequence, /*sound=*/true);
}

void Model::discard(Sequence& sequence) const {
  require_own(sequence);
  const auto open = loaded();
  sequence.rewind(0);
  for (const auto& executor : open->executors) executor->release(sequence, /*sound=*/false);
}

Step Model::prepare(const std::vector<Input>& inputs, const std::vector<Draw>& draws,
                    std::vector<float> given) const {
  loaded();
  require_range("a step's segments", inputs.size(), 1, options_.step_segments);
  Step step;
  for (const Input& input : inputs) {
    check(input, step);
    const int rows = input.tokens.size();
    step.segments.push_back({input.sequence, input.sequence->position(), step.rows(), rows,
                             input.outputs, input.cancel, input.second_from,
                             input.sequence->adapter()});
    step.tokens.insert(step.tokens.end(), input.tokens.begin(), input.tokens.end());
    step.outputs += input.outputs;
  }
  require(given.size() == size_t(step.rows()) * given_width_, Category::kInvalidArgument,
          "each token must be given ", given_width_, " values");
  step.given = std::move(given);
  for (const Input& input : inputs) input.sequence->reserve(input.tokens.size());
  step.sequel = sequel_of(draws);
  return step;
}

bool Model::run(const Step& step) {
  const auto open = loaded();
  outputs_ = 0;
  open->latest = (step.is_prefill() ? open->executors.back() : open->executors.front()).get();
  for (const auto& other : open->executors) {
    if (other.get() == open->latest) continue;
    for (const Segment& segment : step.segments) other->write_back(*segment.sequence);
  }
  try {
    open->latest->run(step);
  } catch (const StepCancelled&) {
    return false;
  }
  outputs_ = step.outputs;
  return true;
}

void Model::commit(const std::vector<Input>& inputs) {
  for (const Input& input : inputs) input.sequence->advance(input.tokens);
}

void Model::require_own(const Sequence& sequence) const {
  require(&sequence.source() == pages_.get(), Category::kInvalidArgument,
          "the sequence belongs to another model");
}

void Model::check(const Input& input, const Step& step) const {
  const Sequence& sequence = *input.sequence;
  require_own(sequence);
  for (const Segment& earlier : step.segments) {
    require(earlier.sequence != &sequence, Category::kInvalidArgument,
            "a sequence is in the step twice");
  }
  const int rows = input.tokens.size();
  require_range("a segment's tokens", rows, 1, options_.step_rows - step.rows());
  require_range("a segment's outputs", input.outputs, 0,
                std::min(rows, options_.step_outputs - step.outputs));
  require(sequence.position() + rows <= options_.context, Category::kCapacityExceeded,
          sequence.position() + rows, " tokens do not fit the context of ", options_.context);
  require(!whole_texts_ || (sequence.position() == 0 && input.outputs == 1),
          Category::kInvalidArgument, "this model takes each text whole, for one output");
  for (int32_t token : input.tokens) require_range("a token", token, 0, vocabulary_ - 1);
}

void Model::require_output(int row) const {
  require(row >= 0 && row < outputs_, Category::kInvalidArgument, "the last step has no output ",
          row);
}

const float* Model::logits(int row) const {
  require_output(row);
  return loaded()->latest->logits(row);
}

const float* Model::hidden(int row) const {
  require_output(row);
  return loaded()->latest->hidden(row);
}

std::vector<Drawn> Model::sample(const std::vector<Draw>& draws) const {
  const auto open = loaded();
  std::vector<Drawn> drawn(draws.size());
  open->pool->run(draws.size(), options_.threads, [&](int index, int) {
    drawn[index] =
        draw_tokens(draws[index], [this](int row) { return logits(row); }, output_width_);
  });
  std::vector<int32_t> tokens;
  for (size_t i = 0; i < draws.size(); ++i) {
    if (draws[i].row == static_cast<int>(i) && drawn[i].tokens.size() == 1)
      tokens.push_back(drawn[i].tokens[0]);
  }
  if (outputs_ > 0 && static_cast<int>(tokens.size()) == outputs_) open->latest->anticipate(tokens);
  return drawn;
}

std::vector<Logprobs> Model::score(const std::vector<std::pair<int, int32_t>>& asked,
                                   int top) const {
  std::vector<Logprobs> scores(asked.size());
  std::vector<std::exception_ptr> errors(asked.size());
  loaded()->pool->run(asked.size(), options_.threads, [&](int index, int) {
    const auto [row, token] = asked[index];
    try {
      scores[index] = logprobs(logits(row), output_width_, token, std::max(top, 1));
    } catch (...) {
      errors[index] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return scores;
}

ExpertActivity Model::expert_activity() const {
  const auto open = loaded();
  ExpertActivity total;
  for (const auto& executor : open->executors) total += executor->expert_activity();
  return total;
}

StorageUse Model::storage_use() const { return loaded()->executors.front()->storage_use(); }

float Model::step_progress() const {
  const auto open = std::atomic_load(&loaded_);
  return open ? open->executors.front()->step_progress() : 0;
}

int64_t Model::steps_ahead() const { return loaded()->executors.front()->steps_ahead(); }

void Model::close() { std::atomic_store(&loaded_, {}); }

std::shared_ptr<Model::Loaded> Model::loaded() const {
  auto open = std::atomic_load(&loaded_);
  require(open != nullptr, Category::kInvalidArgument, "the model is closed");
  return open;
}

}  // namespace edge0
