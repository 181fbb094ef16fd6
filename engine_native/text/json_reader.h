#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace edge0 {

// Walks through a tokenizer's JSON without building its values. Throws where it is malformed.
class JsonReader {
 public:
  explicit JsonReader(std::string_view text) : text_(text) {}

  // `read_value(key)` must read or skip the value.
  template <class ReadValue>
  void read_object(ReadValue read_value) {
    read_items('{', '}', [&] {
      const std::string key = read_string();
      expect(':');
      read_value(key);
    });
  }

  template <class ReadItem>
  void read_array(ReadItem read_item) {
    read_items('[', ']', read_item);
  }

  std::string read_string();
  uint32_t read_count();
  // Returns the value's text, which is only checked to close its strings and brackets.
  std::string_view skip_value();
  void expect_end();

  // The first character of what comes next, or zero at the end.
  char peek();

 private:
  template <class ReadItem>
  void read_items(char opener, char closer, ReadItem read_item) {
    expect(opener);
    if (accept(closer)) return;
    do {
      read_item();
    } while (accept(','));
    expect(closer);
  }

  bool accept(char wanted);
  void expect(char wanted) { check(accept(wanted)); }
  void check(bool well_formed) const;
  char take();
  void read_escape(std::string& text);
  uint32_t read_code_unit();

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace edge0
