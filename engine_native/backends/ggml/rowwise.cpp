#include "backends/ggml/lowering.h"
#include "base/error.h"

namespace edge0::ggml {

Results lower(const op::Embed& embed, const Operation&, Lowering& g) {
  ggml_tensor* rows = ggml_get_rows(g, g.weight(embed.table), g.tokens());
  return {embed.scale == 1 ? rows : ggml_scale(g, rows, embed.scale)};
}

Results lower(const op::Places& places, const Operation& operation, Lowering& g) {
  ggml_tensor* types = g.weight(places.types);
  if (types->ne[1] > 1) types = ggml_get_rows(g, types, g.token_types());
  ggml_tensor* positions = ggml_get_rows(g, g.weight(places.positions), g.positions());
  return {ggml_add(g, ggml_add(g, positions, types), g[operation.inputs[0]])};
}

Results lower(const op::Given&, const Operation&, Lowering&) {
  throw Error(Category::kIncompatible, "only our CPU kernels take another model's hidden states");
}

Results lower(const op::LayerNorm& norm, const Operation& operation, Lowering& g) {
  ggml_tensor* normed = ggml_norm(g, g.contiguous(g[operation.inputs[0]]), norm.epsilon);
  return {ggml_add(g, ggml_mul(g, normed, g.weight(norm.weight)), g.weight(norm.bias))};
}

Results lower(const op::Activate& activate, const Operation& operation, Lowering& g) {
  ggml_tensor* x = g.contiguous(g[operation.inputs[0]]);
  switch (activate.function) {
    case kernels::Nonlinearity::kSilu:
      return {ggml_silu(g, x)};
    case kernels::Nonlinearity::kGelu:
      return {ggml_gelu_erf(g, x)};
    case kernels::Nonlinearity::kGeluTanh:
      return {ggml_gelu(g, x)};
    case kernels::Nonlinearity::kTanh:
      break;
  }
  return {ggml_tanh(g, x)};
}

Results lower(const op::Join&, const Operation& operation, Lowering& g) {
  return {ggml_concat(g, g[operation.inputs[0]], g[operation.inputs[1]], 0)};
}

Results lower(const op::Pool& pool, const Operation& operation, Lowering& g) {
  ggml_tensor* columns = ggml_cont(g, ggml_transpose(g, g[operation.inputs[0]]));
  return {ggml_mul_mat(g, columns, g.pooling(pool.mean))};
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
