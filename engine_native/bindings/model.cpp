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

ModelOptions make_options(int context, int step_rows, int step_outputs, int threads,
                          int prefill_threads, std::string device, std::string prefill_device,
                          int expert_slots, const std::string& expert_read, int checkpoints,
                          const std::string& kernels) {
  require(kernels == "auto" || kernels == "ggml", Category::kInvalidArgument,
          "kernels must be auto or ggml");
  return {context,
          step_rows,
          step_outputs,
          threads,
          prefill_threads,
          std::move(device),
          std::move(prefill_device),
          expert_slots,
          expert_read_named(expert_read),
          checkpoints,
          kernels == "ggml"};
}

using Segments = std::vector<std::tuple<State*, std::vector<int32_t>, int, const CancelFlag*>>;

bool step(Model& model, Segments segments) {
  std::vector<Model::Input> inputs;
  for (auto& [state, tokens, outputs, cancel] : segments) {
    require(state != nullptr, Category::kInvalidArgument, "a segment needs a state");
    inputs.push_back({state, std::move(tokens), outputs, cancel});
  }
  const py::gil_scoped_release unlocked;
  return model.step(inputs);
}

py::memoryview logits(const Model& model, int row) {
  return py::memoryview::from_buffer(model.logits(row), {model.vocabulary()}, {sizeof(float)});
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
           "threads"_a = 1, "prefill_threads"_a = 1, "device"_a = "CPU", "prefill_device"_a = "",
           "expert_slots"_a = 0, "expert_read"_a = "auto", "checkpoints"_a = 0,
           "kernels"_a = "auto");
  module.def(
      "plan_memory",
      [](const Graph& graph, const ModelOptions& options) {
        return by_name(plan_memory(graph, options));
      },
      "graph"_a, "options"_a);
  py::class_<State>(module, "State")
      .def_property_readonly("position", &State::position)
      .def("reachable", &State::reachable, "position"_a)
      .def("rewind", &State::rewind, "position"_a)
      .def("checkpoint", &State::checkpoint)
      .def("close", &State::close);
  py::class_<Model>(module, "Model")
      .def(py::init([](std::shared_ptr<Ledger> ledger, const Graph& graph,
                       const ModelOptions& options, const CancelFlag* cancel) {
             const py::gil_scoped_release unlocked;
             return Model(std::move(ledger), graph, options, cancel);
           }),
           py::arg("ledger").none(false), "graph"_a, "options"_a, "cancel"_a = nullptr)
      .def("create_state", &Model::create_state)
      .def("step", step, "segments"_a)
      .def("logits", logits, "row"_a)
      .def("expert_activity", expert_activity)
      .def("close", &Model::close, py::call_guard<py::gil_scoped_release>());
}

}  // namespace edge0::bindings
