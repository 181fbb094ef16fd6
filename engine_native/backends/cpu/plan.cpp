#include "backends/cpu/plan.h"

#include "graph/activations.h"

namespace edge0::cpu {

namespace {

Node lower_any(const Operation& operation, Planner& planner, const Placement& placement) {
  const auto* embed = std::get_if<op::Embed>(&operation.kind);
  if (embed && embed->table == placement.table_in_file) {
    return lower(op::LookUp{embed->table, embed->scale}, operation, planner);
  }
  return std::visit([&](const auto& kind) { return lower(kind, operation, planner); },
                    operation.kind);
}

}  // namespace

Plan::Plan(const Graph& graph, const ModelOptions& options, const Placement& placement)
    : most_rows_(options.step_rows), threads_(options.most_threads()) {
  Planner planner{graph, options};
  std::vector<Activation> activations;  // by value
  for (const Operation& operation : graph.operations()) {
    planner.scratch.reuse();
    planner.also_reads.clear();
    nodes_.push_back(lower_any(operation, planner, placement));
    const int index = graph.index_of(operation);
    for (Value value : operation.inputs) activations[value.id].last_use = index;
    for (Value value : planner.also_reads) activations[value.id].last_use = index;
    for (Value value : operation.results) {
      const size_t stride = padded_width(value.width);
      places_.push_back({0, stride});
      activations.push_back({sizeof(float) * stride * planner.most_rows(value), index, index});
    }
  }
  const ActivationPlan placed = plan_activations(activations);
  for (size_t value = 0; value < places_.size(); ++value)
    places_[value].offset = placed.offsets[value];
  activation_bytes_ = placed.bytes;
  scratch_bytes_ = planner.scratch.size();
  thread_bytes_ = planner.thread_bytes;
}

std::vector<Rows<float>> Plan::values_in(std::byte* memory) const {
  std::vector<Rows<float>> values;
  for (const Place<float>& place : places_) values.push_back(place.in(memory));
  return values;
}

}  // namespace edge0::cpu
