#include "sampling/draws.h"

namespace edge0 {

Drawn draw_tokens(const Draw& draw, const std::function<const float*(int row)>& logits,
                  int vocabulary) noexcept {
  Drawn drawn;
  try {
    for (size_t i = 0; i <= draw.guesses.size(); ++i) {
      const float* row = logits(draw.row + i);
      const int32_t token = draw.sampler->sample(row, vocabulary, draw.allowed);
      if (draw.top_logprobs) {
        drawn.logprobs.push_back(logprobs(row, vocabulary, token, *draw.top_logprobs));
      }
      drawn.tokens.push_back(token);
      if (i < draw.guesses.size() && token != draw.guesses[i]) break;
    }
  } catch (...) {
    drawn.error = std::current_exception();
  }
  return drawn;
}

}  // namespace edge0
