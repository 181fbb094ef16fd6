#include "backends/ggml/layout.h"

#include "base/arithmetic.h"

namespace edge0::ggml {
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

Layout::Units units_for(const Layout& layout, const StateNeed& need) {
  if (const auto* state = std::get_if<PositionalState>(&need)) {
    const size_t bytes =
        sizeof(ggml_fp16_t) * state->vectors() * state->heads * padded_head(state->size);
    return {layout.replicas_bytes, bytes, layout.capacity(state->window)};
  }
  if (const auto* state = std::get_if<RecurrentState>(&need)) {
    return {layout.replicas_bytes, bytes_of(*state), kVersions};
  }
  return {};
}

}  // namespace

Layout::Layout(const Graph& graph, const ModelOptions& options)
    : graph(graph),
      options(options),
      device(find_device(options.device)),
      pages(graph),
      regions(graph.operations().size()) {
  for (const Operation& operation : graph.operations()) {
    add_groups(*this, operation);
    const Units& own = units.emplace_back(units_for(*this, operation.state));
    replicas_bytes += round_up(own.bytes * own.count * options.step_segments, kAlignment);
  }
  for (const TensorRef& tensor : graph.dense_weights()) dense.add({tensor});
}

// A ring holds the whole pages of a window and of a step, and one for a guess.
int Layout::capacity(int window) const {
  const int ring = window + options.step_rows + 3 * kPagePositions;
  return round_up(window ? std::min(ring, options.context) : options.context, kSpanUnit);
}

}  // namespace edge0::ggml
