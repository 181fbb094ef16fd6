#include "stock/layout.h"

#include "arithmetic.h"

namespace edge0::stock {
namespace {

void add_groups(Layout& layout, const Operation& operation) {
  if (const auto* linear = std::get_if<op::Linear>(&operation.kind)) {
    std::vector<TensorRef> group;
    for (const Projection& projection : linear->projections) group.push_back(projection.weight);
    layout.dense.add(group);
  } else if (const auto* mlp = std::get_if<op::Mlp>(&operation.kind)) {
    layout.dense.add({mlp->weights.gate, mlp->weights.up});
  } else if (const auto* experts = std::get_if<op::Experts>(&operation.kind)) {
    if (layout.options.expert_slots > 0) return;
    layout.experts.add({experts->weights.gate, experts->weights.up});
    layout.experts.add({experts->weights.down});
  }
}

void add_state(Layout& layout, const Operation& operation) {
  size_t bytes = 0, units = 0;
  if (const auto* attention = std::get_if<op::Attention>(&operation.kind)) {
    bytes = unit_bytes(*attention);
    units = layout.capacity;
  } else if (const auto* rule = std::get_if<op::DeltaRule>(&operation.kind)) {
    bytes = unit_bytes(*rule);
    units = layout.options.state_versions();
  }
  layout.state.push_back({layout.state_bytes, bytes});
  layout.state_bytes += round_up(units * bytes, kAlignment);
}

}  // namespace

Layout::Layout(const Graph& graph, const ModelOptions& options)
    : graph(graph),
      options(options),
      device(find_device(options.device)),
      capacity(round_up(options.context, kSpanUnit)),
      regions(graph.operations().size()) {
  for (const Operation& operation : graph.operations()) {
    add_groups(*this, operation);
    add_state(*this, operation);
  }
  for (const TensorRef& tensor : graph.dense_weights()) dense.add({tensor});
}

}  // namespace edge0::stock
