#include "graph/graph.h"

#include <pybind11/native_enum.h>

#include "bindings/fields.h"
#include "state/layout.h"

namespace edge0::bindings {
namespace {

// A tensor that None cannot stand for.
py::arg required(const char* name) { return py::arg(name).none(false); }

std::vector<Value> linear(Graph& graph, Value x,
                          const std::vector<std::pair<TensorRef, TensorRef>>& projections) {
  op::Linear linear;
  for (const auto& [weight, bias] : projections) {
    require(weight != nullptr, Category::kInvalidArgument, "a projection needs a weight");
    linear.projections.push_back({weight, bias});
  }
  return graph.linear(x, std::move(linear));
}

void bind_operations(py::module_& module) {
  using namespace op;
  using kernels::Gating;
  using kernels::Nonlinearity;
  py::native_enum<Nonlinearity>(module, "Nonlinearity", "enum.Enum")
      .value("SILU", Nonlinearity::kSilu)
      .value("GELU", Nonlinearity::kGelu)
      .value("GELU_TANH", Nonlinearity::kGeluTanh)
      .value("TANH", Nonlinearity::kTanh)
      .value("GELU_QUICK", Nonlinearity::kGeluQuick)
      .value("SIGMOID", Nonlinearity::kSigmoid)
      .value("IDENTITY", Nonlinearity::kIdentity)
      .finalize();
  bind_fields(module, "MlpWeights", field("gate", &MlpWeights::gate), field("up", &MlpWeights::up),
              field("down", &MlpWeights::down));
  bind_fields(module, "Gating", field("function", &Gating::function),
              optional("limit", &Gating::limit), optional("offset", &Gating::offset));
  bind_fields(module, "Rotation", field("width", &Rotation::width), field("base", &Rotation::base),
              optional("scale", &Rotation::scale), optional("divisors", &Rotation::divisors),
              optional("short_divisors", &Rotation::short_divisors),
              optional("short_context", &Rotation::short_context),
              optional("ramp", &Rotation::ramp), optional("magnitude", &Rotation::magnitude));
  bind_fields(module, "Attention", field("head_size", &Attention::head_size),
              field("scale", &Attention::scale), optional("window", &Attention::window),
              optional("interleaved", &Attention::interleaved),
              optional("gated", &Attention::gated), optional("query_norm", &Attention::query_norm),
              optional("key_norm", &Attention::key_norm), optional("epsilon", &Attention::epsilon),
              optional("normed_values", &Attention::normed_values),
              optional("sinks", &Attention::sinks), optional("sharpening", &Attention::sharpening),
              optional("sharpening_period", &Attention::sharpening_period),
              optional("latent_size", &Attention::latent_size));
  bind_fields(module, "WholeAttention", field("head_size", &WholeAttention::head_size),
              field("scale", &WholeAttention::scale));
  bind_fields(module, "Places", field("positions", &Places::positions),
              field("types", &Places::types));
  bind_fields(module, "LayerNorm", field("weight", &LayerNorm::weight),
              field("bias", &LayerNorm::bias), field("epsilon", &LayerNorm::epsilon));
  bind_fields(module, "Router", field("weight", &Router::weight), optional("bias", &Router::bias),
              optional("sharpness", &Router::sharpness), optional("sigmoid", &Router::sigmoid),
              optional("choice_bias", &Router::choice_bias), optional("groups", &Router::groups),
              optional("groups_used", &Router::groups_used), field("used", &Router::used),
              field("normalize", &Router::normalize), optional("scale", &Router::scale),
              optional("expert_scales", &Router::expert_scales));
  bind_fields(module, "Experts", field("router", &Experts::router),
              field("weights", &Experts::weights), field("gating", &Experts::gating),
              optional("biases", &Experts::biases));
  bind_fields(module, "Convolution", field("kernel", &Convolution::kernel),
              optional("bias", &Convolution::bias), optional("silu", &Convolution::silu));
  bind_fields(module, "DeltaRule", field("key_heads", &DeltaRule::key_heads),
              field("key_size", &DeltaRule::key_size), optional("grouped", &DeltaRule::grouped),
              field("decay", &DeltaRule::decay), field("step_bias", &DeltaRule::step_bias),
              optional("decay_bound", &DeltaRule::decay_bound),
              field("epsilon", &DeltaRule::epsilon));
  bind_fields(module, "StateSpace", field("groups", &StateSpace::groups),
              field("state_size", &StateSpace::state_size), field("decay", &StateSpace::decay),
              field("step_bias", &StateSpace::step_bias), field("skip", &StateSpace::skip));
}

}  // namespace

void bind_graph(py::module_& module) {
  py::class_<Value>(module, "Value").def_readonly("width", &Value::width);
  bind_operations(module);
  py::class_<Graph>(module, "Graph")
      .def(py::init())
      .def_property_readonly("vocabulary", &Graph::vocabulary)
      .def_static("borrowing", &Graph::borrowing, "base"_a)
      .def_property_readonly("output_width",
                             [](const Graph& self) {
                               self.require_complete();
                               return self.output().width;
                             })
      .def_property_readonly("whole_texts", &Graph::whole_texts)
      .def_property_readonly("recurrent", &Graph::recurrent)
      .def_property_readonly("forgets",
                             [](const Graph& self) { return StateLayout(self).forgets(); })
      .def_property_readonly("expert_count",
                             [](const Graph& self) {
                               const auto& layers = self.expert_layers();
                               return layers.empty() ? 0 : layers.front().count();
                             })
      .def(
          "embed",
          [](Graph& self, TensorRef table, float scale) { return self.embed({table, scale}); },
          required("table"), "scale"_a)
      .def(
          "norm",
          [](Graph& self, Value x, TensorRef weight, float epsilon, int groups) {
            return self.norm(x, {weight, epsilon, groups});
          },
          "x"_a, "weight"_a, "epsilon"_a, "groups"_a = 1)
      .def(
          "look_up",
          [](Graph& self, TensorRef table, float scale) { return self.look_up({table, scale}); },
          required("table"), "scale"_a)
      .def(
          "head_linear",
          [](Graph& self, Value x, TensorRef stack) { return self.head_linear(x, {stack}); }, "x"_a,
          required("stack"))
      .def(
          "columns",
          [](Graph& self, Value x, int first, int count, int groups) {
            return self.columns(x, {first, count, groups});
          },
          "x"_a, "first"_a, "count"_a, "groups"_a = 1)
      .def("places", &Graph::places, "x"_a, "places"_a)
      .def("given", &Graph::given, "width"_a)
      .def("layer_norm", &Graph::layer_norm, "x"_a, "norm"_a)
      .def("activate", &Graph::activate, "x"_a, "function"_a)
      .def("join", &Graph::join, "x"_a, "y"_a, "groups"_a = 1)
      .def("pool", &Graph::pool, "x"_a, "mean"_a)
      .def("whole_attention", &Graph::whole_attention, "queries"_a, "keys"_a, "values"_a,
           "attention"_a)
      .def("linear", linear, "x"_a, "projections"_a)
      .def("add", &Graph::add, "x"_a, "y"_a, "scale"_a = 1.0f)
      .def("scale", &Graph::scale, "x"_a, "scale"_a, "factor"_a = py::none())
      .def("gate", &Graph::gate, "x"_a, "gates"_a, "gating"_a)
      .def("sigmoid_gate", &Graph::sigmoid_gate, "x"_a, "gate"_a)
      .def("keep_outputs", &Graph::keep_outputs, "x"_a)
      .def("rotation", &Graph::rotation, "rotation"_a)
      .def("attention", &Graph::attention, "queries"_a, "keys"_a, "values"_a, "rotation"_a,
           "attention"_a)
      .def("attention_again", &Graph::attention_again, "queries"_a, "earlier"_a, "query_norm"_a)
      .def("mlp", &Graph::mlp, "x"_a, "weights"_a, "gating"_a)
      .def("experts", &Graph::experts, "x"_a, "experts"_a, "routed_by"_a = py::none())
      .def("convolution", &Graph::convolution, "x"_a, "convolution"_a)
      .def("delta_rule", &Graph::delta_rule, "mixed"_a, "rates"_a, "steps"_a, "rule"_a)
      .def("state_space", &Graph::state_space, "mixed"_a, "steps"_a, "space"_a)
      .def(
          "adapt",
          [](Graph& self, const Tensor& weight, int adapter, TensorRef a, TensorRef b,
             float scale) { self.adapt(weight, {adapter, a, b, scale}); },
          required("weight"), "adapter"_a, required("a"), required("b"), "scale"_a)
      .def("require_complete", &Graph::require_complete);
}

}  // namespace edge0::bindings
