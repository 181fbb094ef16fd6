#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {

Value Graph::rotation(op::Rotation rotation) {
  const int width = rotation.width;
  require(width > 0 && width <= kHeadSizeLimit && width % 2 == 0, Category::kAssetInvalid,
          "the rotary width ", width, " is impossible");
  if (rotation.divisors) use_floats(rotation.divisors, {width / 2});
  return append(std::move(rotation), {}, width);
}

Value Graph::attention(Value queries, Value keys, Value values, std::optional<Value> rotation,
                       op::Attention attention) {
  const int size = attention.head_size, query_size = attention.gated ? 2 * size : size;
  require_head_size(size);
  require_all_tokens(queries);
  require_epsilon(attention.epsilon);
  attention.key_heads = std::max(1, keys.width / size);
  attention.heads =
      std::max(1, queries.width / query_size / attention.key_heads) * attention.key_heads;
  require_width(queries, attention.heads * query_size, "the queries");
  require_width(keys, attention.key_heads * size, "the keys");
  require_width(values, keys.width, "the values");
  require(attention.window >= 0 && attention.window <= kWindowLimit, Category::kAssetInvalid,
          "the attention window ", attention.window, " is impossible");
  if (attention.query_norm) use_floats(attention.query_norm, {size});
  if (attention.key_norm) use_floats(attention.key_norm, {size});
  std::vector<Value> inputs{queries, keys, values};
  if (rotation) {
    require(rotation->width <= size, Category::kAssetInvalid, "the rotary width ", rotation->width,
            " is more than the head size ", size);
    inputs.push_back(*rotation);
  }
  const int width = attention.heads * size;
  return append(std::move(attention), inputs, width);
}

Value Graph::whole_attention(Value queries, Value keys, Value values,
                             op::WholeAttention attention) {
  const int size = attention.head_size;
  require_head_size(size);
  require_all_tokens(queries);
  require_width(queries, std::max(1, queries.width / size) * size, "the queries");
  require_width(keys, queries.width, "the keys");
  require_width(values, queries.width, "the values");
  whole_texts_ = true;
  return append(attention, {queries, keys, values}, queries.width);
}

}  // namespace edge0
