#include "backends/ggml/gating.h"
#include "backends/ggml/routing.h"
#include "experts/routing.h"

namespace edge0::ggml {
namespace {

// For products with the rows of `tokens`. With `choices`, the factors are stacks.
LowRanks low_ranks_for(Lowering& g, Value tokens, ggml_tensor* choices = nullptr) {
  return {g, g.layout.graph, g.adapter_masks(tokens),
          [&g, choices](const TensorRef& factor, ggml_tensor* input) {
            return choices ? ggml_mul_mat_id(g, g.weight(factor), input, choices)
                           : ggml_mul_mat(g, g.weight(factor), input);
          }};
}

// With `choices`, the weights are stacks, and x is [width][1][tokens].
// Fused, for one token: the two products and GLU. For more, one product of both is faster.
ggml_tensor* gated_mlp(Lowering& g, const MlpWeights& mlp, kernels::Gating gating, Value tokens,
                       ggml_tensor* x, ggml_tensor* choices = nullptr,
                       const MlpWeights& biases = {}) {
  const Weights& weights = choices ? g.layout.experts : g.layout.dense;
  const LowRanks low_ranks = low_ranks_for(g, tokens, choices);
  const auto multiply = [&](const TensorRef& weight, const TensorRef& bias, ggml_tensor* input,
                            int64_t rows = 0) {
    ggml_tensor* matrix = weights.tensor(g, weight, rows);
    ggml_tensor* product =
        choices ? ggml_mul_mat_id(g, matrix, input, choices) : ggml_mul_mat(g, matrix, input);
    product = low_ranks.add(weight, input, product);
    return bias ? ggml_add_id(g, product, g.weight(bias), choices) : product;
  };
  const auto glu = glu_for(gating);
  const bool is_plain = !biases.gate && !low_ranks.changes(mlp.gate) && !low_ranks.changes(mlp.up);
  if (glu && is_plain && ggml_nrows(x) > 1 && weights.adjoin(mlp.gate, mlp.up)) {
    ggml_tensor* both = multiply(mlp.gate, nullptr, x, 2 * mlp.gate->extent(1));
    return multiply(mlp.down, nullptr, ggml_glu(g, both, *glu, /*swapped=*/false));
  }
  ggml_tensor* gates = multiply(mlp.gate, biases.gate, x);
  return multiply(mlp.down, biases.down, gated(g, gating, multiply(mlp.up, biases.up, x), gates));
}

struct Routed {
  ggml_tensor* outputs;  // [width][used][tokens]
  ggml_tensor* shares;   // [1][used][tokens]
};

Routed resident(Lowering& g, const Operation& operation, ggml_tensor* x, ggml_tensor* scores) {
  const auto& layer = std::get<op::Experts>(operation.kind);
  const auto [choices, shares] = route(g, layer.router, scores);
  x = ggml_reshape_3d(g, x, x->ne[0], 1, x->ne[1]);
  return {gated_mlp(g, layer.weights, layer.gating, operation.inputs[0], x, choices,
                    layer.biases.value_or(MlpWeights{})),
          shares};
}

Routed streamed(Lowering& g, const Operation& operation, ggml_tensor* x, ggml_tensor* scores) {
  const auto& layer = std::get<op::Experts>(operation.kind);
  const int64_t tokens = x->ne[1];
  StreamedLayer streamed{&layer,
                         &g.layout.graph,
                         &g.layout.dense,
                         expert_layer_index(g.layout.graph, operation),
                         g.emit(x),
                         g.emit(scores),
                         g.adapter_masks(operation.inputs[0])};
  if (const auto forecast = forecast_after(g.layout.graph, operation)) {
    ggml_tensor* normed =
        g.normalize(g.scaled(forecast->residual), forecast->norm.weight, forecast->norm.epsilon);
    streamed.forecast = forecast;
    streamed.forecast_scores =
        g.emit(ggml_mul_mat(g, g.weight(forecast->layer.router.weight), normed));
  }
  streamed.shares = ggml_new_tensor_3d(g, GGML_TYPE_F32, 1, layer.used(), tokens);
  streamed.outputs = ggml_new_tensor_3d(g, GGML_TYPE_F32, x->ne[0], layer.used(), tokens);
  streamed.order = ggml_new_tensor_2d(g, GGML_TYPE_I32, layer.used() * tokens, 2);
  streamed.scratch = g.place();
  // No expert takes more than one that every token chose.
  g.rehearse([&] { streamed.apply(g, /*expert=*/0, {}, 0, tokens); });
  g.end_stage(streamed);
  return {g.alias(streamed.outputs), g.alias(streamed.shares)};
}

}  // namespace

Results lower(const op::Linear& linear, const Operation& operation, Lowering& g) {
  const std::vector<Projection>& all = linear.projections;
  const Weights& weights = g.layout.dense;
  ggml_tensor* x = g.contiguous(g[operation.inputs[0]]);
  const LowRanks low_ranks = low_ranks_for(g, operation.inputs[0]);
  Results results;
  for (size_t first = 0, end = 0; first < all.size(); first = end) {
    int64_t width = 0;
    do width += all[end++].weight->extent(1);
    while (end < all.size() && weights.adjoin(all[end - 1].weight, all[end].weight));
    ggml_tensor* product = ggml_mul_mat(g, weights.tensor(g, all[first].weight, width), x);
    for (size_t i = first, column = 0; i < end; column += all[i++].weight->extent(1)) {
      ggml_tensor* part = end - first == 1
                              ? product
                              : ggml_view_2d(g, product, all[i].weight->extent(1), x->ne[1],
                                             product->nb[1], column * sizeof(float));
      part = low_ranks.add(all[i].weight, x, part);
      results.push_back(all[i].bias ? ggml_add(g, part, g.weight(all[i].bias)) : part);
    }
  }
  return results;
}

Results lower(const op::HeadLinear& linear, const Operation& operation, Lowering& g) {
  ggml_tensor* stack = g.weight(linear.stack);
  ggml_tensor* x = g.heads(g[operation.inputs[0]], stack->ne[0], stack->ne[2]);
  ggml_tensor* by_head = ggml_mul_mat(g, stack, g.contiguous(ggml_permute(g, x, 0, 2, 1, 3)));
  return {
      ggml_cont_2d(g, ggml_permute(g, by_head, 0, 2, 1, 3), operation.results[0].width, x->ne[2])};
}

Results lower(const op::Mlp& mlp, const Operation& operation, Lowering& g) {
  const Value x = operation.inputs[0];
  return {gated_mlp(g, mlp.weights, mlp.gating, x, g.contiguous(g[x]))};
}

// Fused: MUL and the sum of its views.
Results lower(const op::Experts& layer, const Operation& operation, Lowering& g) {
  ggml_tensor* x = g.contiguous(g[operation.inputs[0]]);
  ggml_tensor* scored = g.contiguous(g[operation.inputs[1]]);
  ggml_tensor* scores = ggml_mul_mat(g, g.weight(layer.router.weight), scored);
  scores = low_ranks_for(g, operation.inputs[1]).add(layer.router.weight, scored, scores);
  const auto [outputs, shares] = g.layout.options.expert_slots > 0
                                     ? streamed(g, operation, x, scores)
                                     : resident(g, operation, x, scores);
  ggml_tensor* weighted = ggml_mul(g, outputs, shares);
  const auto term = [&](int rank) {
    return ggml_view_2d(g, weighted, x->ne[0], x->ne[1], weighted->nb[2], rank * weighted->nb[1]);
  };
  ggml_tensor* sum = term(0);
  for (int rank = 1; rank < layer.used(); ++rank) sum = ggml_add(g, sum, term(rank));
  return {sum};
}

}  // namespace edge0::ggml
