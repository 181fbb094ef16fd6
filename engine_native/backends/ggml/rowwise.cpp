#include "backends/ggml/gating.h"
#include "backends/ggml/lowering.h"
#include "base/error.h"

namespace edge0::ggml {
namespace {

ggml_tensor* in_groups(Lowering& g, ggml_tensor* x, int groups) {
  return g.heads(x, x->ne[0] / groups, groups);
}

// The reverse.
ggml_tensor* flat(Lowering& g, ggml_tensor* x) {
  return ggml_reshape_2d(g, x, x->ne[0] * x->ne[1], x->ne[2]);
}

}  // namespace

Results lower(const op::Embed& embed, const Operation&, Lowering& g) {
  ggml_tensor* rows = ggml_get_rows(g, g.weight(embed.table), g.tokens());
  return {embed.scale == 1 ? rows : ggml_scale(g, rows, embed.scale)};
}

Results lower(const op::LookUp& look_up, const Operation& operation, Lowering& g) {
  const int width = operation.results[0].width;
  const auto fill = [table = look_up.table, width](const Step& step, float* out) {
    std::vector<std::byte> stored(table->row_bytes());
    for (int row = 0; row < step.rows(); ++row)
      table->read_row(step.tokens[row], stored.data(), out + size_t(row) * width);
  };
  return {ggml_scale(g, g.floats(operation, width, g.step.rows(), fill), look_up.scale)};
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
  ggml_tensor* x = g[operation.inputs[0]];
  // A result must lie in its own operation's memory.
  if (activate.function == kernels::Nonlinearity::kIdentity) return {ggml_cont(g, x)};
  return {activated(g, activate.function, x)};
}

Results lower(const op::Gate& gate, const Operation& operation, Lowering& g) {
  return {gated(g, gate.gating, g[operation.inputs[0]], g[operation.inputs[1]])};
}

Results lower(const op::Columns& columns, const Operation& operation, Lowering& g) {
  const Value x = operation.inputs[0];
  return {flat(g, ggml_cont(g, g.heads(g[x], columns.count, columns.groups, columns.first,
                                       x.width / columns.groups)))};
}

Results lower(const op::Join& join, const Operation& operation, Lowering& g) {
  return {flat(g, ggml_concat(g, in_groups(g, g[operation.inputs[0]], join.groups),
                              in_groups(g, g[operation.inputs[1]], join.groups), 0))};
}

Results lower(const op::Pool& pool, const Operation& operation, Lowering& g) {
  ggml_tensor* columns = ggml_cont(g, ggml_transpose(g, g[operation.inputs[0]]));
  return {ggml_mul_mat(g, columns, g.pooling(pool.mean))};
}

Results lower(const op::Norm& norm, const Operation& operation, Lowering& g) {
  const auto [x, unit] = g.scaled(operation.inputs[0]);
  if (norm.groups == 1) return {g.normalize({x, unit}, norm.weight, norm.epsilon)};
  return {flat(g, g.normalize({in_groups(g, x, norm.groups), unit}, norm.weight, norm.epsilon))};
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
  ggml_tensor* scaled = ggml_scale(g, g.contiguous(x), unit * scale.scale);
  return {scale.factor ? ggml_mul(g, scaled, g.weight(scale.factor)) : scaled};
}

Results lower(const op::SigmoidGate&, const Operation& operation, Lowering& g) {
  ggml_tensor* gate = ggml_sigmoid(g, g.contiguous(g[operation.inputs[1]]));
  const int groups = gate->ne[0];
  return {flat(
      g, ggml_mul(g, in_groups(g, g[operation.inputs[0]], groups), in_groups(g, gate, groups)))};
}

Results lower(const op::KeepOutputs&, const Operation& operation, Lowering& g) {
  const auto [x, unit] = g.scaled(operation.inputs[0]);
  return {{g.step.is_prefill() ? ggml_get_rows(g, x, g.output_rows()) : x, unit}};
}

}  // namespace edge0::ggml
