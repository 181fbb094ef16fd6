#include "state/layout.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace edge0 {
namespace {

constexpr size_t kCacheLine = 64;

StatePlace take_place(std::vector<PageKind>& kinds, PageKind wanted, size_t bytes) {
  auto kind = std::find_if(kinds.begin(), kinds.end(), [&](const PageKind& other) {
    return other.recurrent == wanted.recurrent && other.window == wanted.window;
  });
  if (kind == kinds.end()) kind = kinds.insert(kind, wanted);
  const StatePlace place{static_cast<int>(kind - kinds.begin()), kind->bytes};
  kind->bytes += round_up(bytes, kCacheLine);
  return place;
}

}  // namespace

PageRange PageKind::needed_at(int position) const {
  if (position == 0) return {0, 0};
  if (recurrent) return {position, position + 1};
  const int earliest = window ? std::max(0, position - window + 1) : 0;
  return {earliest / kPagePositions, divide_up(position, kPagePositions)};
}

PageRange PageKind::written_by(int position, int rows) const {
  if (recurrent) return needed_at(position + rows);
  return {position / kPagePositions, divide_up(position + rows, kPagePositions)};
}

int PageKind::end_of(int index, int position) const {
  return recurrent ? index : std::min(position, (index + 1) * kPagePositions);
}

int PageKind::most_pages(int context, int step_rows, int checkpoints) const {
  if (recurrent) return checkpoints + 2;  // with the one that a step reads and the one it writes
  const int all = divide_up(context, kPagePositions);
  if (!window || window >= context) return all;
  // A stretch of positions may begin and end inside a page.
  const auto touched = [](int positions) { return divide_up(positions, kPagePositions) + 1; };
  return std::min(all, checkpoints * touched(window) + touched(window + step_rows));
}

StateLayout::StateLayout(const Graph& graph) {
  for (const Operation& operation : graph.operations()) {
    StatePlace& place = places.emplace_back();
    if (const auto* state = std::get_if<PositionalState>(&operation.state)) {
      place = take_place(kinds, {false, state->window}, state->heads * span_bytes(*state));
    } else if (const auto* state = std::get_if<RecurrentState>(&operation.state)) {
      place = take_place(kinds, {true, 0}, bytes_of(*state));
    }
  }
}

bool StateLayout::forgets() const {
  return std::any_of(kinds.begin(), kinds.end(),
                     [](const PageKind& kind) { return kind.forgets(); });
}

size_t StateLayout::largest_page() const {
  size_t bytes = 0;
  for (const PageKind& kind : kinds) bytes = std::max(bytes, kind.bytes);
  return bytes;
}

}  // namespace edge0
