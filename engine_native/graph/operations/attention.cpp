#include "graph/checks.h"
#include "graph/graph.h"
#include "kernels/elementary.h"
#include "kernels/kernels.h"

namespace edge0 {

namespace {

void require_sizes(const op::Attention& attention) {
  const int latent = attention.latent_size;
  if (latent == 0) return require_head_size(attention.head_size);
  require(latent % kernels::kLatentMultiple == 0, Category::kIncompatible, "a latent size of ",
          latent, " is not a multiple of ", kernels::kLatentMultiple);
  require_head_size(latent);
  require_head_size(attention.head_size - latent);
  require(!attention.gated, Category::kInvalidArgument, "latent attention has no gates");
}

}  // namespace

float op::Rotation::scale_of(int pair) const {
  if (!ramp) return scale;
  const float share = std::clamp((pair - ramp->first) / (ramp->second - ramp->first), 0.0f, 1.0f);
  return 1 - share + share * scale;
}

float op::Attention::periods_log(int position) const {
  return elementary::log(1 + position / sharpening_period);
}

Value Graph::rotation(op::Rotation rotation) {
  const int width = rotation.width;
  require(width > 0 && width <= kHeadSizeLimit && width % 2 == 0, Category::kAssetInvalid,
          "the rotary width ", width, " is impossible");
  if (rotation.divisors) use_floats(rotation.divisors, {width / 2});
  if (rotation.short_divisors) use_floats(rotation.short_divisors, {width / 2});
  if (rotation.ramp) {
    require(rotation.ramp->first < rotation.ramp->second && !rotation.divisors &&
                !rotation.short_divisors,
            Category::kAssetInvalid, "the ramp of the rotary scale is impossible");
  }
  return append(std::move(rotation), {}, width);
}

Value Graph::attention(Value queries, Value keys, std::optional<Value> values,
                       std::optional<Value> rotation, op::Attention attention) {
  const int size = attention.head_size, query_size = attention.gated ? 2 * size : size;
  require_sizes(attention);
  require(values.has_value() == (attention.latent_size == 0) && attention.sharpening_period > 0,
          Category::kInvalidArgument,
          "attention needs values unless it is latent, and a positive period");
  require_all_tokens(queries);
  require_epsilon(attention.epsilon);
  attention.key_heads = std::max(1, keys.width / size);
  attention.heads =
      std::max(1, queries.width / query_size / attention.key_heads) * attention.key_heads;
  require_width(queries, attention.heads * query_size, "the queries");
  require_width(keys, attention.key_heads * size, "the keys");
  if (values) require_width(*values, keys.width, "the values");
  require(attention.window >= 0 && attention.window <= kWindowLimit, Category::kAssetInvalid,
          "the attention window ", attention.window, " is impossible");
  if (attention.query_norm) use_floats(attention.query_norm, {size});
  if (attention.key_norm) use_floats(attention.key_norm, {size});
  if (attention.sinks) use_floats(attention.sinks, {attention.heads});
  std::vector<Value> inputs{queries, keys};
  if (values) inputs.push_back(*values);
  if (rotation) {
    require(rotation->width <= size - attention.latent_size, Category::kAssetInvalid,
            "the rotary width ", rotation->width, " is more than the head size ",
            size - attention.latent_size);
    inputs.push_back(*rotation);
  }
  const int width = attention.heads * attention.value_size();
  return append(std::move(attention), inputs, width);
}

Value Graph::attention_again(Value queries, Value earlier, TensorRef query_norm) {
  const auto* same =
      earlier.id < value_count() ? std::get_if<op::Attention>(&producer(earlier).kind) : nullptr;
  require(same && same->source < 0, Category::kInvalidArgument,
          "only attention with keys of its own can share them");
  const Operation& source = producer(earlier);
  require_width(queries, source.inputs[0].width, "the queries");
  if (query_norm) use_floats(query_norm, {same->head_size});
  op::Attention attention = *same;
  attention.source = index_of(source);
  attention.query_norm = std::move(query_norm);
  std::vector<Value> inputs{queries};
  if (source.inputs.size() > 1 + same->stored_inputs()) inputs.push_back(source.inputs.back());
  return append(std::move(attention), inputs, earlier.width);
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
