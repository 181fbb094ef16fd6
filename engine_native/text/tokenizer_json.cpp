#include "text/tokenizer_json.h"

#include <algorithm>

#include "text/json_reader.h"

namespace edge0 {
namespace {

// The tables have a row for every id up to the largest. Real vocabularies are 16 times smaller.
constexpr uint32_t kMostTokens = 1 << 22;

std::shared_ptr<const Pieces> read_pieces(std::string_view vocab) {
  Strings listed;
  std::vector<uint32_t> places;  // in `listed`, by token
  JsonReader reader(vocab);
  reader.read_object([&](const std::string& text) {
    const uint32_t token = reader.read_count();
    require_of_tokenizer(token < kMostTokens, "the id ", token, " is too large");
    if (token >= places.size()) places.resize(token + 1, kAbsent);
    require_of_tokenizer(places[token] == kAbsent, "two pieces have the id ", token);
    places[token] = listed.size();
    listed.push_back(text);
  });
  reader.expect_end();

  Strings by_token;
  std::vector<uint32_t> unused;
  for (const uint32_t place : places) {
    if (place == kAbsent) unused.push_back(by_token.size());
    by_token.push_back(place == kAbsent ? "" : listed[place]);
  }
  return std::make_shared<const Pieces>(by_token, unused);
}

// A merge is written as "a b" or as ["a", "b"].
Merges read_merges(std::string_view merges, const Pieces& pieces, std::string_view prefix) {
  Strings lines, halves;
  JsonReader reader(merges);
  reader.read_array([&] {
    if (reader.peek() == '"') return lines.push_back(reader.read_string());
    const size_t before = halves.size();
    reader.read_array([&] { halves.push_back(reader.read_string()); });
    require_of_tokenizer(halves.size() == before + 2, "merge ", before / 2, " is not two pieces");
  });
  reader.expect_end();
  require_of_tokenizer(lines.size() == 0 || halves.size() == 0, "its merges are in two forms");
  return lines.size() > 0 ? Merges::from_lines(pieces, lines, prefix)
                          : Merges::from_halves(pieces, halves, prefix);
}

}  // namespace

TokenizerJson::TokenizerJson(std::string_view text) : text_(text) {
  JsonReader reader(text);
  reader.read_object([&](const std::string& section) {
    if (section != "model") {
      reader.skip_value();
      return;
    }
    reader.read_object([&](const std::string& key) {
      const std::string_view value = reader.skip_value();
      if (key == "vocab") vocab_ = value;
      if (key == "merges") merges_ = value;
    });
  });
  reader.expect_end();
}

std::string TokenizerJson::outline() const {
  std::array<std::string_view, 2> tables = {vocab_, merges_};
  if (std::less<>()(merges_.data(), vocab_.data())) std::swap(tables[0], tables[1]);
  std::string outline;
  const char* copied_to = text_.data();
  for (const std::string_view table : tables) {
    if (table.empty()) continue;
    outline.append(copied_to, table.data()).append("null");
    copied_to = table.data() + table.size();
  }
  return outline.append(copied_to, text_.data() + text_.size());
}

Bpe TokenizerJson::bpe(BpeOptions options) const {
  require_of_tokenizer(!vocab_.empty() && !merges_.empty(), "it lacks 'vocab' or 'merges'");
  const auto pieces = read_pieces(vocab_);
  Merges merges = read_merges(merges_, *pieces, options.continuing_subword_prefix);
  return Bpe(pieces, std::move(merges), std::move(options));
}

}  // namespace edge0
