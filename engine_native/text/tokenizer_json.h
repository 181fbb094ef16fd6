#pragma once

#include "text/bpe.h"

namespace edge0 {

// A tokenizer.json, whose vocabulary and merges never become a tree of values.
class TokenizerJson {
 public:
  // `text` must outlive this.
  explicit TokenizerJson(std::string_view text);

  // The document with null for the model's "vocab" and "merges".
  std::string outline() const;
  Bpe bpe(BpeOptions options) const;

 private:
  std::string_view text_;
  std::string_view vocab_, merges_;  // parts of the text; empty if it lacks them
};

}  // namespace edge0
