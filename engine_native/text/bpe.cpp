#include "text/bpe.h"

#include <algorithm>
#include <cstdio>
#include <queue>

#include "text/utf8.h"

namespace edge0 {
namespace {

// A run of tokens as a linked list, with a queue of the neighbours that could join.
class Run {
 public:
  // Works in place. A token that has joined its left neighbour becomes kAbsent.
  Run(const Merges& merges, uint32_t* tokens, uint32_t count)
      : merges_(merges), tokens_(tokens), links_(count) {
    // Each merge takes one candidate and adds at most two, so the queue never moves.
    std::vector<Candidate> room;
    room.reserve(2 * size_t{count});
    queue_ = Queue({}, std::move(room));
    for (uint32_t at = 0; at < count; ++at) {
      links_[at] = {at == 0 ? kAbsent : at - 1, at + 1 == count ? kAbsent : at + 1};
      offer(at);
    }
  }

  void merge_all() {
    while (!queue_.empty()) {
      const uint32_t rank = queue_.top() >> 32, left = queue_.top() & UINT32_MAX;
      queue_.pop();
      const Merge& merge = merges_[rank];
      const uint32_t right = links_[left].next;
      const bool still_there =
          tokens_[left] == merge.left && right != kAbsent && tokens_[right] == merge.right;
      if (still_there) join(left, right, merge.result);
    }
  }

 private:
  struct Links {
    uint32_t previous, next;
  };
  using Candidate = uint64_t;  // a merge's rank above its left token's position, to sort by both
  using Queue = std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>>;

  void join(uint32_t left, uint32_t right, uint32_t result) {
    tokens_[left] = result;
    tokens_[right] = kAbsent;
    const uint32_t after = links_[right].next;
    links_[left].next = after;
    if (after != kAbsent) links_[after].previous = left;
    offer(links_[left].previous);
    offer(left);
  }

  void offer(uint32_t left) {
    if (left == kAbsent || links_[left].next == kAbsent) return;
    const uint32_t rank = merges_.rank(tokens_[left], tokens_[links_[left].next]);
    if (rank != kAbsent) queue_.push(Candidate{rank} << 32 | left);
  }

  const Merges& merges_;
  uint32_t* tokens_;
  std::vector<Links> links_;
  Queue queue_;
};

// The code point that stands for each byte: its own if that prints, or else the next from U+0100.
constexpr std::array<uint16_t, 256> kByteCharacters = [] {
  std::array<uint16_t, 256> characters{};
  uint16_t substitute = 0x100;
  for (uint16_t byte = 0; byte < characters.size(); ++byte) {
    const bool prints = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = prints ? byte : substitute++;
  }
  return characters;
}();

std::string spell_bytes(std::string_view word) {
  std::string spelled;
  for (const unsigned char byte : word) append_utf8(kByteCharacters[byte], spelled);
  return spelled;
}

}  // namespace

Bpe::Bpe(std::shared_ptr<const Pieces> pieces, Merges merges, BpeOptions options)
    : pieces_(std::move(pieces)),
      merges_(std::move(merges)),
      options_(std::move(options)),
      unknown_(options_.unk_token ? pieces_->find(*options_.unk_token) : kAbsent) {
  for (unsigned byte = 0; byte < byte_tokens_.size(); ++byte) {
    char text[sizeof "<0x00>"];
    std::snprintf(text, sizeof text, "<0x%02X>", byte);
    byte_tokens_[byte] = options_.byte_fallback ? pieces_->find(text) : kAbsent;
  }
}

void Bpe::encode(std::string_view word, std::vector<uint32_t>& tokens) const {
  if (word.empty()) return;
  encode_spelled(options_.byte_level ? spell_bytes(word) : word, tokens);
}

void Bpe::encode_spelled(std::string_view word, std::vector<uint32_t>& tokens) const {
  if (const uint32_t whole = options_.ignore_merges ? pieces_->find(word) : kAbsent;
      whole != kAbsent) {
    tokens.push_back(whole);
    return;
  }
  const size_t start = tokens.size();
  split_characters(word, tokens);
  require(tokens.size() < kAbsent, Category::kInvalidArgument, "a text is too long to tokenize");
  // SentencePiece's words are whole sentences. Short runs that cannot affect each other are faster.
  for (size_t first = start, end = start + 1; first < tokens.size(); first = end++) {
    while (end < tokens.size() && may_join(tokens[end - 1], tokens[end])) ++end;
    if (end - first > 1) Run(merges_, tokens.data() + first, end - first).merge_all();
  }
  tokens.erase(std::remove(tokens.begin() + start, tokens.end(), kAbsent), tokens.end());
}

bool Bpe::may_join(uint32_t left, uint32_t right) const {
  return merges_.may_join((*pieces_)[left], (*pieces_)[right]);
}

// Appends the tokens of the word's characters.
void Bpe::split_characters(std::string_view word, std::vector<uint32_t>& tokens) const {
  // As in `tokenizers`, the unknown token waits for the next character that has a piece.
  bool owes_unknown = false;
  std::string character;
  for (size_t start = 0, end = 1; start < word.size(); start = end++) {
    while (end < word.size() && !begins_character(word[end])) ++end;
    character.clear();
    if (start > 0) character += options_.continuing_subword_prefix;
    character += word.substr(start, end - start);
    if (end == word.size()) character += options_.end_of_word_suffix;

    if (const uint32_t token = pieces_->find(character); token != kAbsent) {
      if (owes_unknown) tokens.push_back(unknown_);
      owes_unknown = false;
      tokens.push_back(token);
    } else if (!fall_back_to_bytes(character, tokens) && unknown_ != kAbsent) {
      if (owes_unknown && !options_.fuse_unk) tokens.push_back(unknown_);
      owes_unknown = true;
    }
  }
  if (owes_unknown) tokens.push_back(unknown_);
}

bool Bpe::fall_back_to_bytes(std::string_view character, std::vector<uint32_t>& tokens) const {
  for (const unsigned char byte : character) {
    if (byte_tokens_[byte] == kAbsent) return false;
  }
  for (const unsigned char byte : character) tokens.push_back(byte_tokens_[byte]);
  return true;
}

}  // namespace edge0
