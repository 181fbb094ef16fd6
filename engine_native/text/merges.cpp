#include "text/merges.h"

#include <algorithm>
#include <cmath>

#include "text/utf8.h"

namespace edge0 {
namespace {

// Trying every cut of a piece is quadratic in its length. Real pieces have under 100 bytes.
constexpr size_t kLongestScoredPiece = 4096;

uint32_t hash(uint32_t left, uint32_t right) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const uint64_t mixed = (uint64_t{left} << 32 | right) * kGoldenRatio;
  return (mixed ^ mixed >> 32) * kGoldenRatio >> 32;
}

auto has_pair(const std::vector<Merge>& by_rank, uint32_t left, uint32_t right) {
  return [&by_rank, left, right](uint32_t rank) {
    return by_rank[rank].left == left && by_rank[rank].right == right;
  };
}

size_t seam(std::string_view left, std::string_view right) {
  const uint8_t last = left.empty() ? 0 : left.back(), first = right.empty() ? 0 : right.front();
  return last << 8 | first;
}

uint32_t token_of(const Pieces& pieces, std::string_view text) {
  const uint32_t token = pieces.find(text);
  require_of_tokenizer(token != kAbsent, "a merge needs '", text.substr(0, 60),
                       "', which is not in its vocabulary");
  return token;
}

Merge merge_of(const Pieces& pieces, std::string_view left, std::string_view right,
               std::string_view prefix) {
  require_of_tokenizer(!left.empty() && right.size() > prefix.size(), "a merge has an empty half");
  std::string joined(left);
  joined += right.substr(prefix.size());
  return {token_of(pieces, left), token_of(pieces, right), token_of(pieces, joined)};
}

size_t characters(std::string_view text) {
  return std::count_if(text.begin(), text.end(), begins_character);
}

// The tokens that merges may make: the best score first, and then the longest.
std::vector<uint32_t> best_first(const Pieces& pieces, const std::vector<double>& scores,
                                 std::vector<uint32_t> reserved) {
  require_of_tokenizer(scores.size() >= pieces.size(), "it has fewer scores than tokens");
  std::sort(reserved.begin(), reserved.end());
  std::vector<uint32_t> tokens;
  for (uint32_t token = 0; token < pieces.size(); ++token) {
    if (pieces.find(pieces[token]) != token) continue;
    if (std::binary_search(reserved.begin(), reserved.end(), token)) continue;
    require_of_tokenizer(!std::isnan(scores[token]), "token ", token, " has no score");
    require_of_tokenizer(pieces[token].size() <= kLongestScoredPiece, "token ", token,
                         " has more than ", kLongestScoredPiece, " bytes");
    tokens.push_back(token);
  }
  std::stable_sort(tokens.begin(), tokens.end(), [&](uint32_t one, uint32_t other) {
    if (scores[one] != scores[other]) return scores[one] > scores[other];
    return characters(pieces[one]) > characters(pieces[other]);
  });
  return tokens;
}

}  // namespace

Merges Merges::from_lines(const Pieces& pieces, const Strings& lines, std::string_view prefix) {
  std::vector<Merge> merges(lines.size());
  for (size_t rank = 0; rank < merges.size(); ++rank) {
    const std::string_view line = lines[rank];
    const size_t space = line.find(' ');
    require_of_tokenizer(space != line.npos && space == line.rfind(' '), "merge ", rank,
                         " is not two pieces");
    merges[rank] = merge_of(pieces, line.substr(0, space), line.substr(space + 1), prefix);
  }
  return Merges(pieces, std::move(merges));
}

Merges Merges::from_halves(const Pieces& pieces, const Strings& halves, std::string_view prefix) {
  std::vector<Merge> merges(halves.size() / 2);
  for (size_t rank = 0; rank < merges.size(); ++rank) {
    merges[rank] = merge_of(pieces, halves[2 * rank], halves[2 * rank + 1], prefix);
  }
  return Merges(pieces, std::move(merges));
}

Merges Merges::from_scores(const Pieces& pieces, const std::vector<double>& scores,
                           const std::vector<uint32_t>& reserved) {
  std::vector<Merge> merges;
  for (const uint32_t token : best_first(pieces, scores, reserved)) {
    const std::string_view text = pieces[token];
    for (int cut = static_cast<int>(text.size()) - 1; cut > 0; --cut) {
      if (!begins_character(text[cut])) continue;
      const Merge merge{pieces.find(text.substr(0, cut)), pieces.find(text.substr(cut)), token};
      if (merge.left != kAbsent && merge.right != kAbsent) merges.push_back(merge);
    }
  }
  merges.shrink_to_fit();
  return Merges(pieces, std::move(merges));
}

// A pair that is listed twice has its later rank, as in `tokenizers`.
Merges::Merges(const Pieces& pieces, std::vector<Merge> by_rank)
    : by_rank_(std::move(by_rank)), index_(by_rank_.size()) {
  for (uint32_t rank = 0; rank < by_rank_.size(); ++rank) {
    const Merge& merge = by_rank_[rank];
    index_.slot(hash(merge.left, merge.right), has_pair(by_rank_, merge.left, merge.right)) = rank;
    seams_.set(seam(pieces[merge.left], pieces[merge.right]));
  }
}

bool Merges::may_join(std::string_view left, std::string_view right) const {
  return seams_[seam(left, right)];
}

uint32_t Merges::rank(uint32_t left, uint32_t right) const {
  return index_.find(hash(left, right), has_pair(by_rank_, left, right));
}

}  // namespace edge0
