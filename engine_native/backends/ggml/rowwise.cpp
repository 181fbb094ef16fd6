#include "backends/ggml/lowering.h"

namespace edge0::ggml {

Results lower(const op::Embed& embed, const Operation&, Lowering& g) {
  ggml_tensor* rows = ggml_get_rows(g, g.weight(embed.table), g.tokens());
  return {embed.scale == 1 ? rows : ggml_scale(g, rows, embed.scale)};
}

Results lower(const op::Norm& norm, const Operation& operation, Lowering& g) {
  return {g.normalize(g.scaled(operation.inputs[0]), norm.weight, norm.epsilon)};
}

// Fused: MUL_MAT, ADD. So that no scaling comes between them, the sum is kept in units of the
// scale, in which the next sum and the next norm can take it as it is.
Results lower(const op::Add& add, const Operation& operation, Lowering& g) {
  const bool is_moderate = add.scale > 1e-3f && add.scale < 1e3f;
  const float unit = is_moderate ? add.scale : 1;
  ggml_tensor* y = g.in_units(operation.inputs[1], unit / add.scale);
  return {{ggml_add(g, y, g.in_units(operation.inputs[0], unit)), unit}};
}

Results lower(const op::Scale& scale, const Operation& operation, Lowering& g) {
  const auto [x, unit] = g.scaled(operation.inputs[0]);
  return {ggml_scale(g, g.contiguous(x), unit * scale.scale)};
}

Results lower(const op::SigmoidGate&, const Operation& operation, Lowering& g) {
  ggml_tensor* gate = ggml_sigmoid(g, g.contiguous(g[operation.inputs[1]]));
  return {ggml_mul(g, g[operation.inputs[0]], gate)};
}

Results lower(const op::KeepOutputs&, const Operation& operation, Lowering& g) {
  const auto [x, unit] = g.scaled(operation.inputs[0]);
  return {{g.step.is_prefill() ? ggml_get_rows(g, x, g.output_rows()) : x, unit}};
}

}  // namespace edge0::ggml
