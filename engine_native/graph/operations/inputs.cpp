#include "graph/checks.h"
#include "graph/graph.h"

namespace edge0 {

Value Graph::embed(op::Embed embed) {
  const int width = embed.table->extent(0);
  vocabulary_ = use_matrix(embed.table, width);
  return append(std::move(embed), {}, width);
}

Value Graph::look_up(op::LookUp look_up) {
  const int width = look_up.table->extent(0);
  require_weights(*look_up.table,
                  {width, std::max<int64_t>(vocabulary_, look_up.table->extent(1))});
  require(vocabulary_ > 0, Category::kInvalidArgument, "a graph begins with its embedding");
  look_up.table->file->expect_random_reads();
  looks_up_ = true;
  return append(std::move(look_up), {}, width);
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
