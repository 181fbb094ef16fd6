#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace edge0 {

// Stands for a token, a rank or a position where there is none.
constexpr uint32_t kAbsent = UINT32_MAX;

// A hash table of positions in an array that holds the keys. At least half of it stays empty.
class HashIndex {
 public:
  explicit HashIndex(size_t most_entries) : slots_(2 * most_entries + 1, kAbsent) {}

  // The position for which `has_key` holds, or kAbsent.
  template <class HasKey>
  uint32_t find(uint32_t hash, HasKey has_key) const {
    return slots_[probe(hash, has_key)];
  }

  // The same, to be assigned to.
  template <class HasKey>
  uint32_t& slot(uint32_t hash, HasKey has_key) {
    return slots_[probe(hash, has_key)];
  }

  size_t memory_bytes() const { return slots_.size() * sizeof(uint32_t); }

 private:
  template <class HasKey>
  size_t probe(uint32_t hash, HasKey has_key) const {
    size_t at = uint64_t{hash} * slots_.size() >> 32;  // scales the hash, with no division
    while (slots_[at] != kAbsent && !has_key(slots_[at])) {
      if (++at == slots_.size()) at = 0;
    }
    return at;
  }

  std::vector<uint32_t> slots_;
};

}  // namespace edge0
