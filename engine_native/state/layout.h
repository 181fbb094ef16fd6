// Where each operation's state lies in a sequence's pages. It is the same for every back end.
//
// Positional: for each head one span of `kernels.h`, which is half[size][64] of keys and then
// half[64][size] of values, unless it is latent. Recurrent: float[plain], then float[vectors /
// 16][depth][16].
#pragma once

#include <vector>

#include "graph/graph.h"
#include "kernels/kernels.h"

namespace edge0 {

constexpr int kPagePositions = kernels::kSpan;
constexpr int kStripVectors = kernels::kHeadMultiple;

constexpr size_t span_bytes(const PositionalState& state) {
  return sizeof(ggml_fp16_t) * state.vectors() * kPagePositions * state.size;
}
constexpr size_t bytes_of(const RecurrentState& state) {
  return sizeof(float) * (state.plain + state.vectors * state.depth);
}

struct PageRange {
  int first, end;

  bool contains(int index) const { return index >= first && index < end; }
};

// Operations whose state is kept and dropped together share their pages. A positional page's index
// counts pages from the start. A recurrent page's index is the position that it follows.
struct PageKind {
  bool recurrent;
  int window;  // 0: none
  size_t bytes = 0;

  // Whether going back to an earlier position takes a checkpoint.
  bool forgets() const { return recurrent || window > 0; }
  // The pages that a sequence needs to go on from `position`.
  PageRange needed_at(int position) const;
  PageRange written_by(int position, int rows) const;
  // A page depends on the tokens before this, in a sequence that stands at `position`.
  int end_of(int index, int position) const;
  // The most that one sequence holds at a time.
  int most_pages(int context, int step_rows, int checkpoints) const;
};

struct StatePlace {
  int kind = -1;  // -1: the operation has no state
  size_t offset = 0;
};

struct StateLayout {
  explicit StateLayout(const Graph& graph);

  bool forgets() const;
  size_t largest_page() const;

  std::vector<PageKind> kinds;
  std::vector<StatePlace> places;  // by operation
};

}  // namespace edge0
