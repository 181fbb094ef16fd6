#include "check.h"

#include <iostream>

#include "kernels/kernels.h"

namespace edge0::test {
namespace {

auto& tests() {
  static std::vector<std::pair<const char*, void (*)()>> all;
  return all;
}

}  // namespace

bool add_test(const char* name, void (*body)()) {
  tests().emplace_back(name, body);
  return true;
}

}  // namespace edge0::test

int main() {
  std::cout << "back ends:";
  for (const auto* backend : edge0::kernels::supported()) std::cout << ' ' << backend->name;
  std::cout << std::endl;
  int failed = 0;
  for (const auto& [name, body] : edge0::test::tests()) {
    try {
      body();
    } catch (const std::exception& error) {
      std::cout << name << ": " << error.what() << std::endl;
      ++failed;
    }
  }
  std::cout << failed << " of " << edge0::test::tests().size() << " tests went wrong\n";
  return failed > 0;
}
