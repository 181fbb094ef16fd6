#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace edge0 {

using ScoredToken = std::pair<int32_t, float>;

// A score for each token, over a row that is not ours to change.
//
// The row is read once, for the maximum of each stretch. Few scores are high, so a search passes
// over most stretches, and a change copies only its own.
class Scores {
 public:
  static constexpr int kStretch = 128;

  // The row must outlive the use of these scores.
  void view(const float* row, int size);

  int size() const { return size_; }
  float highest() const;  // NaN if any score is
  // The `count` highest of those that are at least `least`, in order. Ties favour the lower token.
  std::vector<ScoredToken> top(size_t count, float least) const;
  // Those that are at least `least`, by token.
  std::vector<ScoredToken> at_least(float least) const;
  const float* whole();

  // `settle` must follow the last change.
  float& change(int32_t token) { return own(token / kStretch)[token % kStretch]; }
  void settle();

 private:
  int length(int stretch) const;
  const float* values(int stretch) const;
  float* own(int stretch);

  const float* row_ = nullptr;
  int size_ = 0;
  std::vector<float> maxima_;  // by stretch
  std::vector<bool> is_own_;
  std::unique_ptr<float[]> own_;  // not initialised, so what is never changed takes no memory
};

}  // namespace edge0
