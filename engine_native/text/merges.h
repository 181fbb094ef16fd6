#pragma once

#include <bitset>

#include "text/pieces.h"

namespace edge0 {

struct Merge {
  uint32_t left, right, result;  // tokens
};

// Which neighbouring tokens join, and how soon: the lowest rank first.
class Merges {
 public:
  // From lines of two pieces with a space between. The right one loses `prefix` as they join.
  static Merges from_lines(const Pieces& pieces, const Strings& lines, std::string_view prefix);
  // From the left and the right piece of each merge in turn, which may hold spaces.
  static Merges from_halves(const Pieces& pieces, const Strings& halves, std::string_view prefix);
  // SentencePiece joins the neighbours that make the best-scored piece. None makes a `reserved`
  // one.
  static Merges from_scores(const Pieces& pieces, const std::vector<double>& scores,
                            const std::vector<uint32_t>& reserved);

  uint32_t rank(uint32_t left, uint32_t right) const;  // or kAbsent
  const Merge& operator[](uint32_t rank) const { return by_rank_[rank]; }

  // False if no merge, however late, can join what ends in `left` to what begins with `right`.
  bool may_join(std::string_view left, std::string_view right) const;

  size_t memory_bytes() const {
    return by_rank_.capacity() * sizeof(Merge) + index_.memory_bytes() + sizeof seams_;
  }

 private:
  Merges(const Pieces& pieces, std::vector<Merge> by_rank);

  std::vector<Merge> by_rank_;
  HashIndex index_;
  std::bitset<1 << 16> seams_;  // the pairs of bytes that meet in some merge
};

}  // namespace edge0
