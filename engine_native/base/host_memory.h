#pragma once

#include <cstddef>
#include <memory>

#include "base/ledger.h"

namespace edge0 {

// Zeroed, page-aligned memory straight from the system, so pages cost nothing until they are
// touched, and all go back on destruction. Its owner has it admitted by a ledger.
class Mapping {
 public:
  // It starts empty and can grow in place, which takes addresses but no memory.
  struct Growing {
    size_t most;
  };

  explicit Mapping(size_t size);
  explicit Mapping(Growing growing);
  Mapping(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }
  // What is cut off goes back to the system.
  void resize(size_t size);

 private:
  size_t size_, most_;  // in whole pages of the system
  std::byte* data_ = nullptr;
};

// A mapping of a fixed size, with its place in a ledger.
class HostMemory {
 public:
  HostMemory(std::shared_ptr<Ledger> ledger, Purpose purpose, size_t size)
      : reservation_(std::move(ledger), purpose, size), mapping_(size) {}

  std::byte* data() const { return mapping_.data(); }

 private:
  Reservation reservation_;
  Mapping mapping_;
};

}  // namespace edge0
