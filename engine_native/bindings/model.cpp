#include "model.h"

#include "bindings/bindings.h"

namespace edge0::bindings {
namespace {

ExpertRead expert_read_named(const std::string& name) {
  if (name == "cached") return ExpertRead::kCached;
  if (name == "direct") return ExpertRead::kDirect;
  require(name == "auto", Category::kInvalidArgument, "expert_read must be auto, cached or direct");
  return ExpertRead::kAuto;
}

const kernels::Backend* cpu_kernels_named(const std::string& name) {
  if (name == "auto" || name == "ggml") return &kernels::best();
  if (const kernels::Backend* backend = kernels::find(name)) return backend;
  std::string choices = "auto, ggml";
  for (const kernels::Backend* backend : kernels::supported())
    choices += std::string(", ") + backend->name;
  throw Error(Category::kInvalidArgument, "on this processor, kernels must be one of ", choices);
}

std::vector<std::string> supported_cpu_kernels() {
  std::vector<std::string> names;
  for (const kernels::Backend* backend : kernels::supported()) names.push_back(backend->name);
  return names;
}

ModelOptions make_options(int context, int step_rows, int step_outputs, int step_segments,
                          int threads, int prefill_threads, std::string device,
                          std::string prefill_device, int expert_slots,
                          const std::string& expert_read, int checkpoints,
                          const std::string& kernels, bool slots_grow, bool table_in_file,
                          size_t streamed_bytes) {
  return {context,
          step_rows,
          step_outputs,
          step_segments,
          threads,
          prefill_threads,
          std::move(device),
          std::move(prefill_device),
          expert_slots,
          expert_read_named(expert_read),
          checkpoints,
          kernels == "ggml",
          cpu_kernels_named(kernels),
          slots_grow,
          table_in_file,
          streamed_bytes};
}

using Segments = std::vector<std::tuple<Sequence*, std::vector<int32_t>, int, const CancelFlag*>>;

using Draws = std::vector<std::tuple<Sampler*, int, std::vector<int32_t>, std::optional<py::bytes>,
                                     std::optional<int>, bool>>;

// The masks stay in `asked`.
std::vector<Draw> draws_of(const Draws& asked) {
  std::vector<Draw> draws;
  for (const auto& [sampler, row, guesses, mask, top_logprobs, is_last] : asked) {
    require(sampler != nullptr, Category::kInvalidArgument, "a draw needs a sampler");
    const std::string_view bits = mask ? std::string_view(*mask) : std::string_view();
    const TokenMask allowed{reinterpret_cast<const uint8_t*>(bits.data()), bits.size()};
    draws.push_back({sampler, row, guesses, allowed, top_logprobs, is_last});
  }
  return draws;
}

py::list to_python(const std::vector<Drawn>& all) {
  py::list results;
  for (const Drawn& drawn : all) {
    py::list logprobs;
    for (const Logprobs& each : drawn.logprobs) logprobs.append(std::pair(each.chosen, each.top));
    const py::object error = drawn.error ? python_error(drawn.error) : py::none();
    results.append(py::make_tuple(drawn.tokens, logprobs, error));
  }
  return results;
}

std::vector<Model::Input> inputs_of(Segments segments) {
  std::vector<Model::Input> inputs;
  for (auto& [sequence, tokens, outputs, cancel] : segments) {
    require(sequence != nullptr, Category::kInvalidArgument, "a segment needs a sequence");
    inputs.push_back({sequence, std::move(tokens), outputs, cancel});
  }
  return inputs;
}

// Sequences change only under the GIL, so other threads can read them during a step.
std::optional<py::list> take_step(Model& model, const std::vector<Model::Input>& inputs,
                                  const std::vector<Draw>& draws, std::vector<float> given) {
  const Step prepared = model.prepare(inputs, draws, std::move(given));
  std::vector<Drawn> drawn;
  {
    const py::gil_scoped_release unlocked;
    if (!model.run(prepared)) return std::nullopt;
    drawn = model.sample(draws);
  }
  Model::commit(inputs);
  return to_python(drawn);
}

std::optional<py::list> step_and_sample(Model& model, Segments segments, const Draws& asked) {
  return take_step(model, inputs_of(std::move(segments)), draws_of(asked), {});
}

bool step(Model& model, Segments segments, std::string_view given,
          const std::vector<int>& second_from) {
  std::vector<Model::Input> inputs = inputs_of(std::move(segments));
  for (size_t i = 0; i < std::min(inputs.size(), second_from.size()); ++i) {
    inputs[i].second_from = second_from[i];
  }
  std::vector<float> rows(given.size() / sizeof(float));
  std::copy_n(given.data(), rows.size() * sizeof(float), reinterpret_cast<char*>(rows.data()));
  return take_step(model, inputs, {}, std::move(rows)).has_value();
}

auto score(const Model& model, const std::vector<std::pair<int, int32_t>>& asked, int top) {
  const py::gil_scoped_release unlocked;
  std::vector<std::pair<float, std::vector<ScoredToken>>> scores;
  for (Logprobs& each : model.score(asked, top))
    scores.emplace_back(each.chosen, std::move(each.top));
  return scores;
}

py::bytes hidden(const Model& model, int row) {
  const float* values = model.hidden(row);
  if (!values) return {};
  return {reinterpret_cast<const char*>(values), model.hidden_width() * sizeof(float)};
}

py::list sample(const Model& model, const Draws& asked) {
  const std::vector<Draw> draws = draws_of(asked);
  std::vector<Drawn> drawn;
  {
    const py::gil_scoped_release unlocked;
    drawn = model.sample(draws);
  }
  return to_python(drawn);
}

void write_back_unlocked(const Model& model, const Sequence& sequence) {
  const py::gil_scoped_release unlocked;
  model.write_back(sequence);
}

SequenceRef fork(const Model& model, const Sequence& sequence, int position) {
  write_back_unlocked(model, sequence);
  return model.fork(sequence, position);
}

void park(const Model& model, Sequence& sequence) {
  sequence.rest();  // so that no page is written back only to be dropped
  write_back_unlocked(model, sequence);
  model.park(sequence);
}

py::memoryview logits(const Model& model, int row) {
  return py::memoryview::from_buffer(model.logits(row), {model.output_width()}, {sizeof(float)});
}

py::dict expert_activity(const Model& model) {
  const ExpertActivity activity = model.expert_activity();
  return py::dict(
      "demands"_a = activity.demands, "hits"_a = activity.hits, "loads"_a = activity.loads,
      "bytes"_a = activity.bytes, "prefetches_used"_a = activity.prefetches_used,
      "prefetches_wasted"_a = activity.prefetches_wasted, "wait_seconds"_a = activity.wait_seconds);
}

}  // namespace

void bind_model(py::module_& module) {
  py::class_<CancelFlag>(module, "CancelFlag")
      .def(py::init())
      .def("set", &CancelFlag::set)
      .def("is_set", &CancelFlag::is_set);
  py::class_<ModelOptions>(module, "ModelOptions")
      .def(py::init(&make_options), py::kw_only(), "context"_a, "step_rows"_a, "step_outputs"_a = 1,
           "step_segments"_a = 1, "threads"_a = 1, "prefill_threads"_a = 1, "device"_a = "CPU",
           "prefill_device"_a = "", "expert_slots"_a = 0, "expert_read"_a = "auto",
           "checkpoints"_a = 0, "kernels"_a = "auto", "slots_grow"_a = false,
           "table_in_file"_a = false, "streamed_bytes"_a = 0);
  module.def(
      "plan_memory",
      [](const Graph& graph, const ModelOptions& options) {
        return by_name(plan_memory(graph, options));
      },
      "graph"_a, "options"_a);
  module.def("supported_cpu_kernels", supported_cpu_kernels);
  module.def("plan_sequence", plan_sequence, "graph"_a, "options"_a);
  module.def("plan_streaming", plan_streaming, "graph"_a, "options"_a);
  module.def(
      "largest_page",
      [](const Graph& graph, const std::string& device) {
        return Page::charge(find_device(device), StateLayout(graph).largest_page());
      },
      "graph"_a, "device"_a);
  py::class_<StorageUse>(module, "StorageUse")
      .def_readonly("bytes", &StorageUse::bytes)
      .def_readonly("busy_seconds", &StorageUse::busy_seconds)
      .def_readonly("wait_seconds", &StorageUse::wait_seconds);
  py::class_<Model>(module, "Model")
      .def(py::init([](std::shared_ptr<Ledger> ledger, const Graph& graph,
                       const ModelOptions& options, const CancelFlag* cancel, const Model* base) {
             const py::gil_scoped_release unlocked;
             return Model(std::move(ledger), graph, options, cancel, base);
           }),
           py::arg("ledger").none(false), "graph"_a, "options"_a, "cancel"_a = nullptr,
           "base"_a = nullptr)
      .def_property_readonly("steps_ahead", &Model::steps_ahead)
      .def_property_readonly("step_progress", &Model::step_progress)
      .def("storage_use", &Model::storage_use)
      .def(
          "create_sequence",
          [](const Model& self, std::vector<int32_t> tokens, const std::vector<PageRef>& pages,
             int adapter) {
            return std::make_shared<Sequence>(self.pages(), std::move(tokens), pages, adapter);
          },
          "tokens"_a = py::tuple(), "pages"_a = py::tuple(), "adapter"_a = 0)
      .def(
          "create_page", [](const Model& self, int kind) { return self.pages()->create(kind); },
          "kind"_a, py::call_guard<py::gil_scoped_release>())
      .def(
          "needs",
          [](const Model& self, int position) {
            return Sequence::needs(self.pages()->layout, position);
          },
          "position"_a)
      .def("fork", fork, "sequence"_a, "position"_a)
      .def("park", park, "sequence"_a)
      .def("discard", &Model::discard, "sequence"_a)
      .def("step_and_sample", step_and_sample, "segments"_a, "draws"_a)
      .def("sample", sample, "draws"_a)
      .def("step", step, "segments"_a, py::kw_only(), "given"_a = py::bytes(),
           "second_from"_a = py::tuple())
      .def("score", score, "asked"_a, "top"_a)
      .def("hidden", hidden, "row"_a)
      .def("logits", logits, "row"_a)
      .def("expert_activity", expert_activity)
      .def("close", &Model::close, py::call_guard<py::gil_scoped_release>());
}

}  // namespace edge0::bindings
