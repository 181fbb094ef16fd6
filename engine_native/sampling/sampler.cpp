#include "sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "kernels/elementary.h"
#include "kernels/kernels.h"

namespace edge0 {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kPositive = std::numeric_limits<float>::min();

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

float finite_maximum(const Scores& logits) {
  const float highest = logits.highest();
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
  const int32_t token = choose(logits, size, allowed, random_);
  if (penalizes_) ++times_drawn_[token];
  return token;
}

int32_t Sampler::foresee(const float* logits, int size, int ahead) {
  std::mt19937_64 later = random_;
  later.discard(std::max(ahead, 0));
  return choose(logits, size, {}, later);
}

int32_t Sampler::choose(const float* logits, int size, TokenMask allowed, std::mt19937_64& random) {
  scores_.view(logits, size);
  finite_maximum(scores_);
  adjust(allowed);
  const float highest = scores_.highest();
  require(highest > kBanned, Category::kInvalidArgument,
          "the constraint and logit_bias leave no token to draw");
  return options_.temperature > 0 ? draw(highest, random) : scores_.at_least(highest)[0].first;
}

void Sampler::adjust(TokenMask allowed) {
  const int size = scores_.size();
  const auto score_of = [&](int32_t token) -> float& {
    require(token >= 0 && token < size, Category::kInvalidArgument, "token ", token,
            " is not in the vocabulary");
    return scores_.change(token);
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
    float* scores = &scores_.change(first);
    for (int bit = 0; bit < std::min(8, size - first); ++bit) {
      if (!(bits >> bit & 1)) scores[bit] = kBanned;
    }
  }
  scores_.settle();
}

int32_t Sampler::draw(float highest, std::mt19937_64& random) {
  const bool has_top_k = options_.top_k > 0 && options_.top_k < scores_.size();
  auto [tokens, total] = has_top_k ? top_k(highest) : likely_enough(highest);
  if (options_.top_p < 1) tokens.resize(count_reaching(tokens, double{options_.top_p} * total));
  while (tokens.back().second < std::clamp(options_.min_p, kPositive, 1.0f)) tokens.pop_back();
  const double uniform = ((random() >> 11) + 1) * 0x1p-53;
  return tokens[count_reaching(tokens, uniform * mass(tokens)) - 1].first;
}

float Sampler::weigh(const float* scores, float highest, float* weights, int size) const {
  const float sharpness = std::clamp(1 / options_.temperature, 1e-30f, kLargest);
  return kernels::best().exponentiate(scores, highest, sharpness, weights, size);
}

// Scores rank as their weights do, so only the few that stay are weighed.
Sampler::Candidates Sampler::top_k(float highest) const {
  std::vector<ScoredToken> tokens = scores_.top(options_.top_k, -kLargest);
  std::vector<float> weights;
  for (const ScoredToken& token : tokens) weights.push_back(token.second);
  weigh(weights.data(), highest, weights.data(), weights.size());
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i].second = weights[i];
  const float total = mass(tokens);
  return {std::move(tokens), total};
}

Sampler::Candidates Sampler::likely_enough(float highest) {
  const int size = scores_.size();
  weights_.resize(size);
  const float total = weigh(scores_.whole(), highest, weights_.data(), size);
  Scores weights;
  weights.view(weights_.data(), size);
  const float least = std::clamp(options_.min_p, kPositive, 1.0f);
  if (options_.top_p == 1) return {weights.at_least(least), total};
  // Only as much of the tail is sorted as the nucleus needs.
  for (float bar = 1e-2f;; bar /= 16) {
    std::vector<ScoredToken> tokens = weights.top(size, std::max(bar, least));
    if (bar <= least || mass(tokens) >= double{options_.top_p} * total) return {tokens, total};
  }
}

Logprobs logprobs(const float* logits, int size, int32_t token, int top) {
  require(token >= 0 && token < size && top >= 0, Category::kInvalidArgument, "token ", token,
          " or the count ", top, " is out of range");
  Scores scores;
  scores.view(logits, size);
  const float highest = finite_maximum(scores);
  std::vector<float> weights(size);
  const float log_total =
      elementary::log(kernels::best().exponentiate(logits, highest, 1, weights.data(), size));
  Logprobs result{logits[token] - highest - log_total, scores.top(top, kBanned)};
  for (ScoredToken& entry : result.top) entry.second = entry.second - highest - log_total;
  return result;
}

}  // namespace edge0
