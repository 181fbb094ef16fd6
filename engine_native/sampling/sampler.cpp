#include "sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "kernels/kernels.h"

namespace edge0 {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kPositive = std::numeric_limits<float>::min();

bool ranks_before(const ScoredToken& a, const ScoredToken& b) {
  return a.second > b.second || (a.second == b.second && a.first < b.first);
}

// Visits the scores of at least `least`, which may rise meanwhile. Few are, so whole stretches
// are passed over by their maximum.
template <class Visit>
void for_each_at_least(const float* scores, int size, const float& least, Visit visit) {
  constexpr int kStretch = 128;
  for (int first = 0; first < size; first += kStretch) {
    const int count = std::min(kStretch, size - first);
    if (kernels::best().maximum(scores + first, count) < least) continue;
    for (int token = first; token < first + count; ++token) {
      if (scores[token] >= least) visit(ScoredToken{token, scores[token]});
    }
  }
}

// The `count` highest scores of at least `least`, in order.
std::vector<ScoredToken> highest_scores(const float* scores, int size, size_t count, float least) {
  std::vector<ScoredToken> found;
  if (count == 0) return found;
  const auto trim = [&] {
    std::nth_element(found.begin(), found.begin() + count - 1, found.end(), ranks_before);
    found.resize(count);
    least = std::nextafter(found.back().second, kLargest);
  };
  for_each_at_least(scores, size, least, [&](ScoredToken token) {
    found.push_back(token);
    if (found.size() == 2 * count) trim();
  });
  if (found.size() > count) trim();
  std::sort(found.begin(), found.end(), ranks_before);
  return found;
}

double mass(const std::vector<ScoredToken>& tokens) {
  double sum = 0;
  for (const ScoredToken& token : tokens) sum += token.second;
  return sum;
}

// How many leading tokens it takes to reach `target`; all of them if they do not.
size_t count_reaching(const std::vector<ScoredToken>& tokens, double target) {
  size_t count = 0;
  do target -= tokens[count++].second;
  while (target > 0 && count < tokens.size());
  return count;
}

float finite_maximum(const float* logits, int size) {
  const float highest = kernels::best().maximum(logits, size);
  require(std::isfinite(highest), Category::kBackendError,
          "the model's logits are not finite; its weights may be damaged");
  return highest;
}

}  // namespace

Sampler::Sampler(SamplingOptions options, const std::vector<int32_t>& prompt)
    : options_(std::move(options)),
      penalizes_(options_.repetition_penalty != 1 || options_.presence_penalty != 0 ||
                 options_.frequency_penalty != 0),
      random_(options_.seed) {
  if (options_.repetition_penalty == 1) return;
  for (int32_t token : prompt) times_drawn_[token];
}

int32_t Sampler::sample(const float* logits, int size, TokenMask allowed) {
  float highest = finite_maximum(logits, size);
  const float* scores = logits;
  if (penalizes_ || !options_.logit_bias.empty() || allowed.bits) {
    scores = adjust(logits, size, allowed);
    highest = kernels::best().maximum(scores, size);
    require(highest > kBanned, Category::kInvalidArgument,
            "the constraint and logit_bias leave no token to draw");
  }
  const int32_t token = options_.temperature > 0
                            ? draw(scores, size, highest)
                            : highest_scores(scores, size, 1, highest)[0].first;
  if (penalizes_) ++times_drawn_[token];
  return token;
}

const float* Sampler::adjust(const float* logits, int size, TokenMask allowed) {
  scores_.assign(logits, logits + size);
  const auto score_of = [&](int32_t token) -> float& {
    require(token >= 0 && token < size, Category::kInvalidArgument, "token ", token,
            " is not in the vocabulary");
    return scores_[token];
  };
  for (const auto& [token, times] : times_drawn_) {
    float& score = score_of(token);
    double changed = score;
    changed =
        score > 0 ? changed / options_.repetition_penalty : changed * options_.repetition_penalty;
    if (times > 0)
      changed -= options_.presence_penalty + double{options_.frequency_penalty} * times;
    score = std::clamp<double>(changed, -kLargest, kLargest);
  }
  for (const auto& [token, bias] : options_.logit_bias) {
    score_of(token) = std::min(score_of(token) + bias, kLargest);
  }
  for (int first = 0; allowed.bits && first < size; first += 8) {
    const size_t index = first / 8;
    const uint8_t bits = index < allowed.bytes ? allowed.bits[index] : 0;
    if (bits == 0xff) continue;
    for (int bit = 0; bit < std::min(8, size - first); ++bit) {
      if (!(bits >> bit & 1)) scores_[first + bit] = kBanned;
    }
  }
  return scores_.data();
}

int32_t Sampler::draw(const float* scores, int size, float highest) {
  const bool has_top_k = options_.top_k > 0 && options_.top_k < size;
  auto [tokens, total] =
      has_top_k ? top_k(scores, size, highest) : likely_enough(scores, size, highest);
  if (options_.top_p < 1) tokens.resize(count_reaching(tokens, double{options_.top_p} * total));
  while (tokens.back().second < std::clamp(options_.min_p, kPositive, 1.0f)) tokens.pop_back();
  const double uniform = ((random_() >> 11) + 1) * 0x1p-53;
  return tokens[count_reaching(tokens, uniform * mass(tokens)) - 1].first;
}

float Sampler::weigh(const float* scores, float highest, float* weights, int size) const {
  const float sharpness = std::clamp(1 / options_.temperature, 1e-30f, kLargest);
  return kernels::best().exponentiate(scores, highest, sharpness, weights, size);
}

// Scores rank as their weights do, so only the few that stay are weighed.
Sampler::Candidates Sampler::top_k(const float* scores, int size, float highest) const {
  std::vector<ScoredToken> tokens = highest_scores(scores, size, options_.top_k, -kLargest);
  std::vector<float> weights;
  for (const ScoredToken& token : tokens) weights.push_back(token.second);
  weigh(weights.data(), highest, weights.data(), weights.size());
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i].second = weights[i];
  const float total = mass(tokens);
  return {std::move(tokens), total};
}

Sampler::Candidates Sampler::likely_enough(const float* scores, int size, float highest) {
  scores_.resize(size);
  const float* weights = scores_.data();
  const float total = weigh(scores, highest, scores_.data(), size);
  const float least = std::clamp(options_.min_p, kPositive, 1.0f);
  std::vector<ScoredToken> tokens;
  if (options_.top_p < 1) {
    // Only as much of the tail is sorted as the nucleus needs.
    for (float bar = 1e-2f;; bar /= 16) {
      tokens = highest_scores(weights, size, size, std::max(bar, least));
      if (bar <= least || mass(tokens) >= double{options_.top_p} * total) break;
    }
  } else {
    for_each_at_least(weights, size, least, [&](ScoredToken token) { tokens.push_back(token); });
  }
  return {std::move(tokens), total};
}

Logprobs logprobs(const float* logits, int size, int32_t token, int top) {
  require(token >= 0 && token < size && top >= 0, Category::kInvalidArgument, "token ", token,
          " or the count ", top, " is out of range");
  const float highest = finite_maximum(logits, size);
  std::vector<float> weights(size);
  const float log_total =
      std::log(kernels::best().exponentiate(logits, highest, 1, weights.data(), size));
  Logprobs result{logits[token] - highest - log_total, highest_scores(logits, size, top, kBanned)};
  for (ScoredToken& entry : result.top) entry.second = entry.second - highest - log_total;
  return result;
}

}  // namespace edge0
