#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {

Value Graph::embed(op::Embed embed) {
  const int width = embed.table->extent(0);
  vocabulary_ = use_matrix(embed.table, width);
  return append(std::move(embed), {}, width);
}

Value Graph::places(Value x, op::Places places) {
  require_all_tokens(x);
  positions_ = use_matrix(places.positions, x.width);
  use_matrix(places.types, x.width);
  return append(std::move(places), {x}, x.width);
}

Value Graph::given(int width) {
  require(width > 0 && given_width_ == 0, Category::kInvalidArgument,
          "a graph is given one kind of row");
  given_width_ = width;
  return append(op::Given{}, {}, width);
}

}  // namespace edge0
