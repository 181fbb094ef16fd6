#pragma once

#include <cstddef>
#include <memory>

#include "base/ledger.h"

namespace edge0 {

// Zeroed, page-aligned memory that a ledger has admitted. It comes straight from the system, so
// pages cost nothing until they are touched, and all go back on destruction.
class HostMemory {
 public:
  HostMemory(std::shared_ptr<Ledger> ledger, Purpose purpose, size_t size);
  HostMemory(const HostMemory&) = delete;
  ~HostMemory();

  std::byte* data() const { return data_; }

 private:
  Reservation reservation_;
  size_t size_;
  std::byte* data_ = nullptr;
};

}  // namespace edge0
