#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sampling/scores.h"

namespace edge0 {

struct SamplingOptions {
  float temperature = 1;  // 0: greedy
  int64_t top_k = 0;      // 0: all
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  uint64_t seed = 0;
  std::map<int32_t, float> logit_bias;
};

// Bit i, counted from the lowest bit of the first byte, allows token i. Null allows all.
struct TokenMask {
  const uint8_t* bits = nullptr;
  size_t bytes = 0;
};

// Draws the tokens of one turn. The settings apply in this order: penalties, bias, mask,
// temperature, top-k, top-p, min-p. Equal scores favour the lower token.
class Sampler {
 public:
  // The repetition penalty counts `prompt` too; the other two count only what was drawn.
  Sampler(SamplingOptions options, const std::vector<int32_t>& prompt);

  int32_t sample(const float* logits, int size, TokenMask allowed = {});
  // The token that it would draw from these logits after `ahead` others, whose penalties it leaves
  // out. A draft that has the turn's own luck is right more often. Changes no later draw.
  int32_t foresee(const float* logits, int size, int ahead);
  // Whether its token will as a rule be the one with the highest logit.
  bool is_greedy() const { return options_.temperature == 0 && !penalizes_; }

 private:
  using Candidates = std::pair<std::vector<ScoredToken>, float>;

  int32_t choose(const float* logits, int size, TokenMask allowed, std::mt19937_64& random);
  void adjust(TokenMask allowed);
  int32_t draw(float highest, std::mt19937_64& random);
  // These give tokens with their weights, of which the likeliest has 1, and the weights' total.
  Candidates top_k(float highest) const;
  Candidates likely_enough(float highest);
  float weigh(const float* scores, float highest, float* weights, int size) const;

  SamplingOptions options_;
  bool penalizes_;
  std::mt19937_64 random_;
  std::unordered_map<int32_t, int> times_drawn_;  // 0 for a token seen only in the prompt
  Scores scores_;
  std::vector<float> weights_;
};

struct Logprobs {
  float chosen;
  std::vector<ScoredToken> top;
};

Logprobs logprobs(const float* logits, int size, int32_t token, int top);

}  // namespace edge0
