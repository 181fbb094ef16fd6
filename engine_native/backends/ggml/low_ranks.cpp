#include "backends/ggml/low_ranks.h"

#include <algorithm>

namespace edge0::ggml {

bool LowRanks::changes(const TensorRef& weight) const {
  const std::vector<LowRank>& all = graph_.low_ranks(weight);
  return std::any_of(all.begin(), all.end(), [&](const LowRank& own) { return mask_of(own); });
}

ggml_tensor* LowRanks::add(const TensorRef& weight, ggml_tensor* x, ggml_tensor* product) const {
  for (const LowRank& factors : graph_.low_ranks(weight)) {
    ggml_tensor* mask = mask_of(factors);
    if (!mask) continue;
    // Each is done before the next begins, so all share their scratch memory.
    g.emit(product);
    const Address scratch = g.place();
    ggml_tensor* narrow = ggml_scale(g, multiply_(factors.a, x), factors.scale);
    const bool is_by_use = narrow->ne[2] > 1;  // as [rank][used][tokens]
    if (is_by_use) mask = ggml_reshape_3d(g, mask, 1, 1, mask->ne[1]);
    ggml_tensor* change = multiply_(factors.b, ggml_mul(g, narrow, mask));
    product = g.emit(ggml_add_inplace(g, product, change));
    g.continue_at(scratch);
  }
  return product;
}

ggml_tensor* LowRanks::mask_of(const LowRank& factors) const {
  for (const auto& [adapter, tokens] : masks_) {
    if (adapter == factors.adapter) return tokens;
  }
  return nullptr;
}

}  // namespace edge0::ggml
