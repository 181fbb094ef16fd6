#include "backends/ggml/lowering.h"

#include <utility>

#include "base/error.h"

namespace edge0::ggml {

Lowering::Lowering(const Layout& layout, const SeatedStep& step, bool guesses, std::byte* metadata,
                   size_t size)
    : Builder(layout.device, metadata, size),
      layout(layout),
      step(step),
      region_bytes(layout.regions.size()),
      values_(layout.graph.value_count()),
      stage_of_(values_.size()) {
  tokens();
  for (const Operation& operation : layout.graph.operations()) {
    if (operation.results[0].outputs_only && step.outputs == 0) continue;
    add(operation, guesses);
  }
  end_stage(std::nullopt);
}

void Lowering::add(const Operation& operation, bool guesses) {
  operation_ = layout.graph.index_of(operation);
  const Address region = layout.workspace + layout.regions[operation_].offset;
  continue_at(region);
  const Results results =
      std::visit([&](const auto& kind) { return lower(kind, operation, *this); }, operation.kind);
  for (size_t i = 0; i < results.size(); ++i) {
    values_[operation.results[i].id] = {emit(results[i].tensor), results[i].unit};
    stage_of_[operation.results[i].id] = program.stages.size();
  }
  if (&operation == &layout.graph.operations().back()) {
    program.logits = emit(contiguous((*this)[operation.results[0]]));
    if (guesses) guess(program.logits);
  }
  region_bytes[operation_] = std::max(take_high_water(), region.data) - region.data;
}

// Among logits that are not numbers, a GPU finds its maximum at -1.
void Lowering::guess(ggml_tensor* logits) {
  ggml_tensor* best = ggml_cast(*this, ggml_argmax(*this, logits), GGML_TYPE_F32);
  best = ggml_clamp(*this, best, 0, logits->ne[0] - 1);
  emit(ggml_cpy(*this, best, at(layout.workspace, GGML_TYPE_I32, {step.outputs, 1, 1})));
}

Lowering::Scaled Lowering::scaled(Value value) {
  Scaled& found = values_[value.id];
  if (std::exchange(stage_of_[value.id], program.stages.size()) < program.stages.size()) {
    found.tensor = alias(found.tensor);
  }
  return found;
}

ggml_tensor* Lowering::in_units(Value value, float unit) {
  const Scaled x = scaled(value);
  return x.unit == unit ? x.tensor : ggml_scale(*this, contiguous(x.tensor), x.unit / unit);
}

// Fused: RMS_NORM, MUL. A norm takes its input in any positive unit.
ggml_tensor* Lowering::normalize(Scaled x, const TensorRef& factors, float epsilon) {
  ggml_tensor* normed = ggml_rms_norm(*this, x.tensor, epsilon / (x.unit * x.unit));
  return factors ? ggml_mul(*this, normed, weight(factors)) : normed;
}

ggml_tensor* Lowering::heads(ggml_tensor* x, int size, int count, int first, int stride) {
  return ggml_view_3d(*this, x, size, count, x->ne[1], (stride ? stride : size) * sizeof(float),
                      x->nb[1], first * sizeof(float));
}

ggml_tensor* Lowering::rows_of(const Part& part, ggml_tensor* x, int axis) {
  const int64_t rows = part.rows();
  const size_t offset = part.first_row() * x->nb[axis];
  if (axis == 1) return ggml_view_2d(*this, x, x->ne[0], rows, x->nb[1], offset);
  return ggml_view_3d(*this, x, x->ne[0], x->ne[1], rows, x->nb[1], x->nb[2], offset);
}

std::vector<Part> Lowering::each_segment() const {
  std::vector<Part> parts;
  for (const Segment& segment : step.segments) parts.push_back({&segment, 1});
  return parts;
}

std::vector<Part> Lowering::batches() const {
  std::vector<Part> parts;
  for (const Segment& segment : step.segments) {
    Part* last = parts.empty() ? nullptr : &parts.back();
    if (last && last->first->rows == 1 && segment.rows == 1 &&
        step.seat(*last->first).replica + last->segments == step.seat(segment).replica) {
      ++last->segments;
    } else {
      parts.push_back({&segment, 1});
    }
  }
  return parts;
}

ggml_tensor* Lowering::by_part(const std::vector<Part>& parts, int width,
                               const std::function<ggml_tensor*(const Part&)>& compute) {
  if (parts.size() == 1) return ggml_reshape_2d(*this, compute(parts[0]), width, step.rows());
  ggml_tensor* joined = ggml_new_tensor_2d(*this, GGML_TYPE_F32, width, step.rows());
  const Address scratch = place();
  size_t most_tensors = 0, most_bytes = 0;
  for (const Part& part : parts) {
    continue_at(scratch);
    const size_t before = tensor_count();
    emit(ggml_cpy(*this, compute(part), rows_of(part, joined, 1)));
    most_bytes = std::max<size_t>(most_bytes, place().data - scratch.data);
    most_tensors = std::max(most_tensors, tensor_count() - before);
  }
  // Just as after a single part, so that measuring two covers both.
  continue_at(scratch + most_bytes);
  tensors_per_segment += most_tensors;
  return joined;
}

void Lowering::end_stage(std::optional<StreamedLayer> then) {
  program.stages.push_back({finish(), std::move(then)});
}

}  // namespace edge0::ggml
