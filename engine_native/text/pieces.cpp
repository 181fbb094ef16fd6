#include "text/pieces.h"

namespace edge0 {
namespace {

uint32_t hash(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

Pieces::Pieces(const Strings& texts, const std::vector<uint32_t>& unused) : index_(texts.size()) {
  std::vector<bool> is_unused(texts.size());
  for (const uint32_t token : unused) {
    require_of_tokenizer(token < texts.size(), "it has no token ", token);
    is_unused[token] = true;
  }
  for (uint32_t token = 0; token < texts.size(); ++token) {
    const std::string_view text = texts[token];
    texts_.push_back(is_unused[token] ? "" : text);
    if (is_unused[token]) continue;
    uint32_t& first =
        index_.slot(hash(text), [&](uint32_t other) { return texts_[other] == text; });
    if (first == kAbsent) {
      first = token;
      ++distinct_;
    }
  }
  texts_.shrink_to_fit();
}

uint32_t Pieces::find(std::string_view text) const {
  return index_.find(hash(text), [&](uint32_t token) { return texts_[token] == text; });
}

}  // namespace edge0
