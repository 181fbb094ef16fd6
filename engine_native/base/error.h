#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace edge0 {

enum class Category {
  kInvalidArgument,
  kRuntimeEnded,
  kAssetInvalid,
  kIncompatible,
  kBudgetExceeded,
  kCapacityExceeded,
  kBackendError,
};

// What the core throws. The message is its parts, printed one after another.
class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(Category category, const Parts&... parts)
      : std::runtime_error(join(parts...)), category(category) {}

  const Category category;

 private:
  template <class... Parts>
  static std::string join(const Parts&... parts) {
    std::ostringstream text;
    (text << ... << parts);
    return text.str();
  }
};

template <class... Parts>
void require(bool condition, Category category, const Parts&... parts) {
  if (!condition) throw Error(category, parts...);
}

}  // namespace edge0
