#include "backends/cpu/plan.h"

#include "base/error.h"

namespace edge0::cpu {
namespace {

ggml_gallocr_ptr new_allocator() {
  return ggml_gallocr_ptr(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
}

}  // namespace

Plan::Plan(const Graph& graph, const ModelOptions& options) {
  const size_t count = graph.value_count();
  context_.reset(
      ggml_init({count * ggml_tensor_overhead() + ggml_graph_overhead_custom(count, false), nullptr,
                 /*no_alloc=*/true}));
  graph_ = ggml_new_graph_custom(context_.get(), count, false);
  Planner planner{graph, options};
  for (const Operation& operation : graph.operations()) {
    planner.scratch.reuse();
    planner.also_reads.clear();
    nodes_.push_back(std::visit([&](const auto& kind) { return lower(kind, operation, planner); },
                                operation.kind));
    std::vector<ggml_tensor*> sources;
    for (Value value : operation.inputs) sources.push_back(tensors_[value.id]);
    for (Value value : planner.also_reads) sources.push_back(tensors_[value.id]);
    // Every result lists every source, so none takes the place of one that is still being read.
    for (Value value : operation.results) {
      tensors_.push_back(ggml_custom_4d(context_.get(), GGML_TYPE_F32, padded_width(value.width),
                                        planner.most_rows(value), 1, 1, sources.data(),
                                        sources.size(), nullptr, 1, nullptr));
      ggml_build_forward_expand(graph_, tensors_.back());
    }
  }
  ggml_set_output(tensors_.back());
  ggml_gallocr_reserve_n_size(new_allocator().get(), graph_, nullptr, nullptr, &activation_bytes_);
  scratch_bytes_ = planner.scratch.size();
  thread_bytes_ = planner.thread_bytes;
}

std::vector<Rows<float>> Plan::allocate() {
  allocator_ = new_allocator();
  require(ggml_gallocr_alloc_graph(allocator_.get(), graph_), Category::kBudgetExceeded,
          "the system refused ", activation_bytes_, " bytes of workspace");
  std::vector<Rows<float>> values;
  for (const ggml_tensor* tensor : tensors_) {
    values.push_back({static_cast<float*>(tensor->data), static_cast<size_t>(tensor->ne[0])});
  }
  return values;
}

// GGML's executor would stop every thread at a spinning barrier after each node, and let no node
// throw or have phases. So the nodes run here, and share out their own work.
void Plan::run(const Frame& frame) const {
  for (const Node& node : nodes_) node(frame);
}

}  // namespace edge0::cpu
