#include "graph/graph.h"

#include "bindings/bindings.h"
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

Value attention(Graph& graph, Value queries, Value keys, Value values,
                std::optional<Value> rotation, int head_size, float scale, int window,
                bool interleaved, bool gated, TensorRef query_norm, TensorRef key_norm,
                float epsilon) {
  return graph.attention(
      queries, keys, values, rotation,
      {head_size, scale, window, interleaved, gated, query_norm, key_norm, epsilon});
}

Value experts(Graph& graph, Value x, TensorRef router, TensorRef gate, TensorRef up, TensorRef down,
              int used, bool normalize) {
  return graph.experts(x, {router, {gate, up, down}, used, normalize});
}

Value delta_rule(Graph& graph, Value mixed, Value gates, Value rates, Value steps, int key_heads,
                 int key_size, TensorRef convolution, TensorRef decay, TensorRef step_bias,
                 TensorRef norm, float epsilon) {
  return graph.delta_rule(mixed, gates, rates, steps,
                          {key_heads, key_size, convolution, decay, step_bias, norm, epsilon});
}

}  // namespace

void bind_graph(py::module_& module) {
  py::class_<Value>(module, "Value").def_readonly("width", &Value::width);
  py::class_<Graph>(module, "Graph")
      .def(py::init())
      .def_property_readonly("vocabulary", &Graph::vocabulary)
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
          [](Graph& self, Value x, TensorRef weight, float epsilon) {
            return self.norm(x, {weight, epsilon});
          },
          "x"_a, required("weight"), "epsilon"_a)
      .def("linear", linear, "x"_a, "projections"_a)
      .def("add", &Graph::add, "x"_a, "y"_a, "scale"_a = 1.0f)
      .def("scale", &Graph::scale, "x"_a, "scale"_a)
      .def("sigmoid_gate", &Graph::sigmoid_gate, "x"_a, "gate"_a)
      .def("keep_outputs", &Graph::keep_outputs, "x"_a)
      .def(
          "rotation",
          [](Graph& self, int width, float base, float scale, TensorRef divisors) {
            return self.rotation({width, base, scale, divisors});
          },
          py::kw_only(), "width"_a, "base"_a, "scale"_a, "divisors"_a)
      .def("attention", attention, "queries"_a, "keys"_a, "values"_a, "rotation"_a, py::kw_only(),
           "head_size"_a, "scale"_a, "window"_a, "interleaved"_a, "gated"_a, "query_norm"_a,
           "key_norm"_a, "epsilon"_a)
      .def(
          "mlp",
          [](Graph& self, Value x, TensorRef gate, TensorRef up, TensorRef down) {
            return self.mlp(x, {gate, up, down});
          },
          "x"_a, required("gate"), required("up"), required("down"))
      .def("experts", experts, "x"_a, required("router"), required("gate"), required("up"),
           required("down"), py::kw_only(), "used"_a, "normalize"_a)
      .def("delta_rule", delta_rule, "mixed"_a, "gates"_a, "rates"_a, "steps"_a, py::kw_only(),
           "key_heads"_a, "key_size"_a, required("convolution"), required("decay"),
           required("step_bias"), required("norm"), "epsilon"_a)
      .def("require_complete", &Graph::require_complete);
}

}  // namespace edge0::bindings
