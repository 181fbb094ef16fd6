// An encoder's attention, text by text.
#include "backends/ggml/lowering.h"

namespace edge0::ggml {

Results lower(const op::WholeAttention& attention, const Operation& operation, Lowering& g) {
  const int size = attention.head_size, width = operation.results[0].width;
  const auto heads = [&](int input) {
    return g.heads(g[operation.inputs[input]], size, width / size);
  };
  ggml_tensor *queries = heads(0), *keys = heads(1), *values = heads(2);
  return {g.by_part(g.each_segment(), width, [&](const Part& part) {
    const auto by_head = [&](ggml_tensor* x) {
      return ggml_cont(g, ggml_permute(g, g.rows_of(part, x, 2), 0, 2, 1, 3));
    };
    ggml_tensor* scores = ggml_mul_mat(g, by_head(keys), by_head(queries));
    ggml_tensor* weights = ggml_soft_max_ext(g, scores, nullptr, attention.scale, /*max_bias=*/0);
    ggml_tensor* columns = ggml_cont(g, ggml_permute(g, g.rows_of(part, values, 2), 1, 2, 0, 3));
    return ggml_cont(g, ggml_permute(g, ggml_mul_mat(g, columns, weights), 0, 2, 1, 3));
  })};
}

}  // namespace edge0::ggml
