// One turn's share of sampling a step.
#pragma once

#include <exception>
#include <functional>
#include <optional>

#include "sampling/sampler.h"

namespace edge0 {

// Draws from a row of logits, and from each next row as long as the step guessed the token.
struct Draw {
  Sampler* sampler;
  int row;
  std::vector<int32_t> guesses;
  TokenMask allowed;
  std::optional<int> top_logprobs;  // none: no logprobs at all
  bool is_last = false;             // its turn takes no step after this one
};

struct Drawn {
  std::vector<int32_t> tokens;
  std::vector<Logprobs> logprobs;  // by token, if they were asked for
  std::exception_ptr error;        // of the draw after these
};

Drawn draw_tokens(const Draw& draw, const std::function<const float*(int row)>& logits,
                  int vocabulary) noexcept;

}  // namespace edge0
