#include "sampling/scores.h"

#include <algorithm>
#include <functional>

#include "base/arithmetic.h"
#include "kernels/kernels.h"

namespace edge0 {
namespace {

constexpr int kStretchesAhead = 16;
constexpr int kLineFloats = 16;

bool ranks_before(const ScoredToken& a, const ScoredToken& b) {
  return a.second > b.second || (a.second == b.second && a.first < b.first);
}

}  // namespace

void Scores::view(const float* row, int size) {
  if (size != size_) own_.reset();
  row_ = row;
  size_ = size;
  maxima_.resize(divide_up(size, kStretch));
  is_own_.assign(maxima_.size(), false);
  const auto maximum = kernels::best().maximum;
  for (size_t i = 0; i < maxima_.size(); ++i) {
    // A GPU's logits are in no cache, and the processor's own prefetching stops at each page.
    const int ahead = (i + kStretchesAhead) * kStretch;
    for (int at = ahead; at < std::min(ahead + kStretch, size); at += kLineFloats) {
      __builtin_prefetch(row + at, /*write=*/0, /*locality=*/2);
    }
    maxima_[i] = maximum(values(i), length(i));
  }
}

float Scores::highest() const { return kernels::best().maximum(maxima_.data(), maxima_.size()); }

std::vector<ScoredToken> Scores::top(size_t count, float least) const {
  if (count == 0) return {};
  if (count < maxima_.size()) {  // so many stretches each have a score of at least this
    std::vector<float> maxima = maxima_;
    std::nth_element(maxima.begin(), maxima.begin() + count - 1, maxima.end(), std::greater());
    least = std::max(least, maxima[count - 1]);
  }
  std::vector<ScoredToken> found = at_least(least);
  if (found.size() > count) {
    std::nth_element(found.begin(), found.begin() + count, found.end(), ranks_before);
    found.resize(count);
  }
  std::sort(found.begin(), found.end(), ranks_before);
  return found;
}

std::vector<ScoredToken> Scores::at_least(float least) const {
  std::vector<ScoredToken> found;
  for (int stretch = 0; stretch < static_cast<int>(maxima_.size()); ++stretch) {
    if (maxima_[stretch] < least) continue;
    const float* scores = values(stretch);
    for (int i = 0, end = length(stretch); i < end; ++i) {
      if (scores[i] >= least) found.emplace_back(stretch * kStretch + i, scores[i]);
    }
  }
  return found;
}

const float* Scores::whole() {
  if (std::find(is_own_.begin(), is_own_.end(), true) == is_own_.end()) return row_;
  for (size_t stretch = 0; stretch < maxima_.size(); ++stretch) own(stretch);
  return own_.get();
}

void Scores::settle() {
  for (size_t i = 0; i < maxima_.size(); ++i) {
    if (is_own_[i]) maxima_[i] = kernels::best().maximum(values(i), length(i));
  }
}

int Scores::length(int stretch) const { return std::min(kStretch, size_ - stretch * kStretch); }

const float* Scores::values(int stretch) const {
  return (is_own_[stretch] ? own_.get() : row_) + stretch * kStretch;
}

float* Scores::own(int stretch) {
  if (!own_) own_.reset(new float[size_]);
  float* copy = own_.get() + stretch * kStretch;
  if (!is_own_[stretch]) std::copy_n(values(stretch), length(stretch), copy);
  is_own_[stretch] = true;
  return copy;
}

}  // namespace edge0
