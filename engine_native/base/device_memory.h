#pragma once

#include <ggml-cpp.h>

#include <memory>

#include "base/ledger.h"

namespace edge0 {

// Of every tensor; no backend asks for more.
constexpr size_t kAlignment = 256;
// GPU kernels read a little past a matrix, and need finite numbers there.
constexpr size_t kMatrixPadding = 1024;

// A place in a device's memory. The default is for graphs that are only measured: not null, as GGML
// takes null for a tensor that has no place yet.
struct Address {
  ggml_backend_buffer_t buffer = nullptr;
  std::byte* data = reinterpret_cast<std::byte*>(kAlignment);

  static Address of(const ggml_tensor* tensor) {
    return {tensor->buffer, static_cast<std::byte*>(tensor->data)};
  }
  static Address of(ggml_backend_buffer_t buffer) {
    return {buffer, static_cast<std::byte*>(ggml_backend_buffer_get_base(buffer))};
  }
  Address operator+(size_t offset) const { return {buffer, data + offset}; }

  // With a backend, the copy joins its queue. Without, it is done at once, from any thread.
  void write(const void* from, size_t size, ggml_backend_t backend = nullptr) const;
  void read(void* to, size_t size, ggml_backend_t backend = nullptr) const;
  // On one device or between two. Both must be idle.
  void copy_to(Address to, size_t size) const;
  void clear(size_t size) const;
};

// Memory that the caller has had admitted. Throws if the device has none.
ggml_backend_buffer_ptr allocate(ggml_backend_buffer_type_t type, size_t size);

// Zeroed memory that a ledger has admitted.
class Buffer {
 public:
  static Buffer on(const Device& device, std::shared_ptr<Ledger> ledger, Purpose purpose,
                   size_t size);
  // System memory that the device copies from and to by itself.
  static Buffer pinned_for(const Device& device, std::shared_ptr<Ledger> ledger, size_t size);

  Address address() const { return Address::of(buffer_.get()); }

 private:
  Buffer(Reservation reservation, ggml_backend_buffer_type_t type, size_t size);

  Reservation reservation_;
  ggml_backend_buffer_ptr buffer_;
};

}  // namespace edge0
