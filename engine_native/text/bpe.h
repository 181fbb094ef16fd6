#pragma once

#include <array>
#include <memory>
#include <optional>

#include "text/merges.h"

namespace edge0 {

// All but the first are named as in a tokenizer.json.
struct BpeOptions {
  bool byte_level = false;     // pieces spell each byte of a word as one printing character
  bool byte_fallback = false;  // a character with no piece is spelled as <0xC3><0xA9>
  bool fuse_unk = false;       // neighbouring unknown characters make one token
  bool ignore_merges = false;  // a word that is a piece skips the merges
  std::optional<std::string> unk_token;  // without one, unknown characters are dropped
  std::string continuing_subword_prefix;
  std::string end_of_word_suffix;
};

// Byte-pair encoding of single words. Safe to use from several threads.
class Bpe {
 public:
  Bpe(std::shared_ptr<const Pieces> pieces, Merges merges, BpeOptions options);

  // Appends the word's tokens, in O(n log n) time and O(n) memory.
  void encode(std::string_view word, std::vector<uint32_t>& tokens) const;

  const std::shared_ptr<const Pieces>& pieces() const { return pieces_; }
  size_t memory_bytes() const { return pieces_->memory_bytes() + merges_.memory_bytes(); }

 private:
  void encode_spelled(std::string_view word, std::vector<uint32_t>& tokens) const;
  bool may_join(uint32_t left, uint32_t right) const;
  void split_characters(std::string_view word, std::vector<uint32_t>& tokens) const;
  bool fall_back_to_bytes(std::string_view character, std::vector<uint32_t>& tokens) const;

  std::shared_ptr<const Pieces> pieces_;
  Merges merges_;
  BpeOptions options_;
  uint32_t unknown_;
  std::array<uint32_t, 256> byte_tokens_;
};

}  // namespace edge0
