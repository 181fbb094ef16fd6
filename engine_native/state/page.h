#pragma once

#include <memory>
#include <optional>

#include "base/device_memory.h"
#include "base/host_memory.h"

namespace edge0 {

// A block of state, which sequences share. Only its sole owner may change it.
class Page {
 public:
  // What the ledger is charged for a page of this size.
  static size_t charge(const Device& device, size_t size);

  Page(std::shared_ptr<Ledger> ledger, const Device& device, size_t size);

  size_t size() const { return size_; }
  // A GPU's memory is admitted from the start, but taken only here, as taking it is slow.
  Address address();
  // For a page in system memory.
  std::byte* data() const { return host_->data(); }

  // Rises with each step that writes here, so that a back end can tell whether its copy is stale.
  int64_t revision = 0;

 private:
  const Device* device_;
  size_t size_;
  std::unique_ptr<HostMemory> host_;
  std::optional<Reservation> on_device_;
  ggml_backend_buffer_ptr buffer_;
};

using PageRef = std::shared_ptr<Page>;

}  // namespace edge0
