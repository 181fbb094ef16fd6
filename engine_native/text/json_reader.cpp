#include "text/json_reader.h"

#include <charconv>

#include "text/pieces.h"
#include "text/utf8.h"

namespace edge0 {
namespace {

constexpr uint32_t kHighSurrogates = 0xD800, kLowSurrogates = 0xDC00, kSurrogatesOfAKind = 0x400;

bool is_surrogate(uint32_t unit, uint32_t kind) {
  return kind <= unit && unit < kind + kSurrogatesOfAKind;
}

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

}  // namespace

std::string JsonReader::read_string() {
  expect('"');
  std::string text;
  for (char c = take(); c != '"'; c = take()) {
    if (c == '\\') {
      read_escape(text);
    } else {
      text += c;
    }
  }
  return text;
}

uint32_t JsonReader::read_count() {
  peek();
  uint32_t count = 0;
  const auto parsed = std::from_chars(text_.data() + at_, text_.data() + text_.size(), count);
  check(parsed.ec == std::errc());
  at_ = parsed.ptr - text_.data();
  return count;
}

std::string_view JsonReader::skip_value() {
  peek();
  const size_t start = at_;
  for (size_t depth = 0;;) {
    const char c = peek();
    const bool closes = c == '}' || c == ']';
    if (depth == 0 && (closes || c == ',')) return text_.substr(start, at_ - start);
    if (c == '"') {
      read_string();
      continue;
    }
    take();
    if (c == '{' || c == '[') ++depth;
    if (closes) --depth;
  }
}

void JsonReader::expect_end() {
  peek();
  check(at_ == text_.size());
}

char JsonReader::peek() {
  while (at_ < text_.size() && is_space(text_[at_])) ++at_;
  return at_ < text_.size() ? text_[at_] : '\0';
}

bool JsonReader::accept(char wanted) {
  if (peek() != wanted) return false;
  ++at_;
  return true;
}

void JsonReader::check(bool well_formed) const {
  require_of_tokenizer(well_formed, "its JSON is not as expected at byte ", at_);
}

char JsonReader::take() {
  check(at_ < text_.size());
  return text_[at_++];
}

void JsonReader::read_escape(std::string& text) {
  constexpr std::string_view kLetters = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
  if (const char letter = take(); letter != 'u') {
    const size_t which = kLetters.find(letter);
    check(which != kLetters.npos);
    text += kMeanings[which];
    return;
  }
  uint32_t code = read_code_unit();
  check(!is_surrogate(code, kLowSurrogates));
  if (is_surrogate(code, kHighSurrogates)) {
    check(take() == '\\' && take() == 'u');
    const uint32_t low = read_code_unit();
    check(is_surrogate(low, kLowSurrogates));
    code = 0x10000 + (code - kHighSurrogates) * kSurrogatesOfAKind + (low - kLowSurrogates);
  }
  append_utf8(code, text);
}

uint32_t JsonReader::read_code_unit() {
  const char digits[] = {take(), take(), take(), take()};
  uint32_t unit = 0;
  check(std::from_chars(digits, std::end(digits), unit, 16).ptr == std::end(digits));
  return unit;
}

}  // namespace edge0
