#pragma once

#include <ggml-cpp.h>

#include <memory>

#include "ledger.h"

namespace edge0::stock {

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
  Address operator+(size_t offset) const { return {buffer, data + offset}; }

  // With a backend, the copy joins its queue. Without, it is done at once, from any thread.
  void write(const void* from, size_t size, ggml_backend_t backend = nullptr) const;
  void read(void* to, size_t size, ggml_backend_t backend = nullptr) const;
};

// Zeroed memory that a ledger has admitted.
class Buffer {
 public:
  static Buffer on(const Device& device, std::shared_ptr<Ledger> ledger, Purpose purpose,
                   size_t size);
  // System memory that the device copies from and to by itself.
  static Buffer pinned_for(const Device& device, std::shared_ptr<Ledger> ledger, size_t size);

  Address address() const;

 private:
  Buffer(Reservation reservation, ggml_backend_buffer_type_t type, size_t size);

  Reservation reservation_;
  ggml_backend_buffer_ptr buffer_;
};

}  // namespace edge0::stock
