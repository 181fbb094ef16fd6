#pragma once

#include "text/hash_index.h"
#include "text/strings.h"

namespace edge0 {

template <class... Parts>
void require_of_tokenizer(bool condition, const Parts&... parts) {
  require(condition, Category::kAssetInvalid, "the tokenizer is damaged: ", parts...);
}

// A vocabulary: the text of each token, and the token of each text.
class Pieces {
 public:
  // `texts` is by token. The `unused` tokens lose theirs; a repeated text finds its first token.
  Pieces(const Strings& texts, const std::vector<uint32_t>& unused);

  std::string_view operator[](uint32_t token) const { return texts_[token]; }
  uint32_t find(std::string_view text) const;  // or kAbsent

  size_t size() const { return texts_.size(); }
  size_t distinct() const { return distinct_; }
  size_t memory_bytes() const { return texts_.memory_bytes() + index_.memory_bytes(); }

 private:
  Strings texts_;
  HashIndex index_;
  size_t distinct_ = 0;
};

}  // namespace edge0
