#include "backends/ggml/routing.h"

#include <cmath>

namespace edge0::ggml {
namespace {

// For each row of x, the values at that row's indexes, as [1][indexes][rows].
ggml_tensor* picked(Lowering& g, ggml_tensor* x, ggml_tensor* indexes) {
  return ggml_get_rows(g, ggml_reshape_4d(g, x, 1, x->ne[0], x->ne[1], x->ne[2]), indexes);
}

// The ranks of all other groups become -infinity.
ggml_tensor* in_best_groups(Lowering& g, const Router& router, ggml_tensor* ranks) {
  const int64_t tokens = ranks->ne[1];
  ggml_tensor* groups =
      ggml_reshape_3d(g, ranks, router.count() / router.groups, router.groups, tokens);
  ggml_tensor* best_two = picked(g, groups, ggml_argsort_top_k(g, groups, 2));
  ggml_tensor* sums = ggml_sum_rows(g, ggml_reshape_3d(g, best_two, 2, router.groups, tokens));
  ggml_tensor* kept =
      ggml_argsort_top_k(g, ggml_reshape_2d(g, sums, router.groups, tokens), router.groups_used);
  ggml_tensor* masked =
      ggml_set_rows(g, ggml_fill(g, groups, -INFINITY), ggml_get_rows(g, groups, kept), kept);
  return ggml_reshape(g, masked, ranks);
}

}  // namespace

// Fused: everything from the scores to the shares, in exactly this form.
Routing route(Lowering& g, const Router& router, ggml_tensor* products) {
  const int64_t tokens = products->ne[1];
  if (router.sharpness != 1) products = ggml_scale(g, products, router.sharpness);
  if (router.bias) products = ggml_add(g, products, g.weight(router.bias));
  ggml_tensor* scores = router.sigmoid ? ggml_sigmoid(g, products) : ggml_soft_max(g, products);

  ggml_tensor* ranks = scores;
  if (router.choice_bias) ranks = ggml_add(g, ranks, g.weight(router.choice_bias));
  if (router.groups > 1) ranks = in_best_groups(g, router, ranks);
  ggml_tensor* choices = ggml_argsort_top_k(g, ranks, router.used);

  ggml_tensor* shares = picked(g, scores, choices);
  if (router.normalize) {
    shares = ggml_reshape_2d(g, shares, router.used, tokens);
    ggml_tensor* totals = ggml_clamp(g, ggml_sum_rows(g, shares), kLeastScoreSum, INFINITY);
    shares = ggml_reshape_3d(g, ggml_div(g, shares, totals), 1, router.used, tokens);
  }
  if (router.scale != 1) shares = ggml_scale(g, shares, router.scale);
  if (router.expert_scales) {
    ggml_tensor* scales = ggml_repeat(g, g.weight(router.expert_scales), scores);
    shares = ggml_mul(g, shares, picked(g, scales, choices));
  }
  return {choices, g.emit(shares)};
}

}  // namespace edge0::ggml
