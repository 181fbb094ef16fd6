#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace edge0 {

// A list of strings, stored end to end: four bytes for each, beside its text.
class Strings {
 public:
  void push_back(std::string_view text) {
    require(text.size() <= std::numeric_limits<uint32_t>::max() - text_.size(),
            Category::kAssetInvalid, "a list of strings holds more than 4 GiB");
    text_ += text;
    ends_.push_back(text_.size());
  }

  void shrink_to_fit() {
    text_.shrink_to_fit();
    ends_.shrink_to_fit();
  }

  std::string_view operator[](size_t index) const {
    const size_t start = index == 0 ? 0 : ends_[index - 1];
    return {text_.data() + start, ends_[index] - start};
  }

  size_t size() const { return ends_.size(); }
  size_t memory_bytes() const { return text_.capacity() + ends_.capacity() * sizeof(uint32_t); }

 private:
  std::string text_;
  std::vector<uint32_t> ends_;
};

}  // namespace edge0
