// What an operation remembers of a sequence between steps. `state/` finds it a place.
#pragma once

#include <cstdint>
#include <variant>

namespace edge0 {

// A key and a value, as halves, for each position and head.
struct PositionalState {
  int heads, size;
  int window;           // how many positions a token reads, its own included; 0: all
  bool latent = false;  // there are only keys, which begin with the values

  constexpr int vectors() const { return latent ? 1 : 2; }

  bool operator==(const PositionalState& other) const {
    return heads == other.heads && size == other.size && window == other.window &&
           latent == other.latent;
  }
};

// Floats that each step replaces as a whole: some plain ones, then `vectors` of `depth` each.
struct RecurrentState {
  int64_t plain;
  int64_t vectors, depth;

  bool operator==(const RecurrentState& other) const {
    return plain == other.plain && vectors == other.vectors && depth == other.depth;
  }
};

using StateNeed = std::variant<std::monostate, PositionalState, RecurrentState>;

}  // namespace edge0
