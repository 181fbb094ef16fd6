#include "backends/ggml/programs.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "graph/activations.h"

namespace edge0::ggml {
namespace {

// GPU kernels keep an entry for each token in shared memory.
constexpr int kMostRows = 8192;
// A small step can round up a few more tensors than the largest does.
constexpr size_t kRegionSlack = 8 * kAlignment;

// No step takes more of anything than this one, apart from what each further segment takes.
SeatedStep largest_step(const ModelOptions& options) {
  SeatedStep step;
  step.segments = {{nullptr, options.context, 0, options.step_rows, options.step_outputs, nullptr},
                   {nullptr, 0, options.step_rows, 1, 0, nullptr}};
  step.seats.resize(2);
  step.with_every_adapter = true;
  step.tokens.resize(options.step_rows + 1);
  step.outputs = options.step_outputs;
  return step;
}

// A loose bound for two segments. Memory that stays unused is never touched.
size_t room_to_measure(const Graph& graph) {
  size_t tensors = 256 * graph.operations().size() + 8 * graph.value_count();
  for (const op::Experts& layer : graph.expert_layers()) tensors += 2 * layer.used();
  // An operation has a product for each result, or those of a router and an MLP.
  tensors += graph.adapters() * kTensorsPerLowRank * 4 * graph.value_count();
  return Builder::metadata_bytes(tensors, graph.expert_layers().size() + 1);
}

// By operation, the last one that reads its region. An operation may be fused with the next.
std::vector<int> last_readers(const Graph& graph) {
  std::vector<int> last(graph.operations().size());
  for (int i = last.size() - 1; i >= 0; --i) {
    const Operation& operation = graph.operations()[i];
    last[i] = std::max(last[i], i + 1);
    const bool passes_through = std::holds_alternative<op::KeepOutputs>(operation.kind);
    for (Value input : operation.inputs) {
      int& reader = last[graph.index_of(graph.producer(input))];
      reader = std::max(reader, passes_through ? last[i] : i + 1);
    }
  }
  return last;
}

// Returns the end of the regions.
size_t place_regions(Layout& layout, size_t start) {
  const std::vector<int> last = last_readers(layout.graph);
  std::vector<Activation> regions;
  for (int i = 0; i < static_cast<int>(last.size()); ++i) {
    regions.push_back({layout.regions[i].size, i, last[i]});
  }
  const ActivationPlan placed = plan_activations(regions);
  for (size_t i = 0; i < regions.size(); ++i) layout.regions[i].offset = start + placed.offsets[i];
  return start + placed.bytes;
}

}  // namespace

Bounds::Bounds(Layout& layout) {
  require(layout.options.step_rows <= kMostRows, Category::kInvalidArgument,
          "step_rows must be at most ", kMostRows, " with GGML's operations");
  const SeatedStep step = largest_step(layout.options);
  const Lowering largest(layout, step, /*guesses=*/true, nullptr, room_to_measure(layout.graph));
  for (size_t i = 0; i < layout.regions.size(); ++i) {
    layout.regions[i].size = largest.region_bytes[i] + kRegionSlack;
    operation_bytes = std::max(operation_bytes, layout.regions[i].size);
  }
  input_bytes = largest.program.input_bytes;
  workspace_bytes = place_regions(layout, input_bytes);
  metadata_bytes = Builder::metadata_bytes(
      largest.tensor_count() + layout.options.step_segments * largest.tensors_per_segment,
      largest.program.stages.size());
}

Shape shape_of(const Layout& layout, const SeatedStep& step) {
  Shape shape;
  for (const Segment& segment : step.segments) {
    const bool starts_from_zeros = layout.graph.recurrent() && segment.position == 0;
    const Seat& seat = step.seat(segment);
    shape.insert(shape.end(), {seat.replica, seat.read_version, segment.rows, segment.outputs,
                               span_of(layout, segment), starts_from_zeros, segment.adapter});
  }
  return shape;
}

bool can_run_ahead(const Layout& layout, const Step& step) {
  return step.sequel != Sequel::kUnknown && layout.options.expert_slots == 0 &&
         !step.is_prefill() && step.rows() == static_cast<int>(step.segments.size());
}

bool guesses_after(const Layout& layout, const Step& step) {
  // A guess stays on the device, where nothing can be looked up for it.
  return step.sequel == Sequel::kLikeliest && !layout.graph.looks_up() &&
         can_run_ahead(layout, step);
}

Programs::Programs(std::shared_ptr<Ledger> ledger, const Layout& layout, const Bounds& bounds)
    : layout_(layout),
      bounds_(bounds),
      metadata_(std::move(ledger), Purpose::kMetadata, kKept * bounds.metadata_bytes) {
  for (size_t i = 0; i < kKept; ++i) {
    entries_.push_back({metadata_.data() + i * bounds.metadata_bytes});
  }
}

const Program& Programs::find(const SeatedStep& step) {
  Shape shape = shape_of(layout_, step);
  shape.push_back(guesses_after(layout_, step));
  const auto found = std::find_if(entries_.begin(), std::prev(entries_.end()),
                                  [&](const Entry& entry) { return entry.shape == shape; });
  entries_.splice(entries_.begin(), entries_, found);
  if (found->shape == shape) return found->program;

  found->shape.clear();
  Lowering lowering(layout_, step, guesses_after(layout_, step), found->metadata,
                    bounds_.metadata_bytes);
  bool fits = lowering.program.input_bytes <= bounds_.input_bytes;
  for (size_t i = 0; i < layout_.regions.size(); ++i) {
    fits &= lowering.region_bytes[i] <= layout_.regions[i].size;
  }
  require(fits, Category::kBackendError, "a step outgrew its workspace");
  found->shape = std::move(shape);
  return found->program = std::move(lowering.program);
}

}  // namespace edge0::ggml
