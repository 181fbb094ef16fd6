#include "base/device_memory.h"

#include "base/error.h"

namespace edge0 {
namespace {

ggml_tensor bytes_at(Address address, size_t size) {
  ggml_tensor tensor{};
  tensor.type = GGML_TYPE_I8;
  tensor.buffer = address.buffer;
  tensor.data = address.data;
  for (int axis = 0; axis < GGML_MAX_DIMS; ++axis) {
    tensor.ne[axis] = axis == 0 ? size : 1;
    tensor.nb[axis] = axis == 0 ? 1 : size;
  }
  return tensor;
}

}  // namespace

void Address::write(const void* from, size_t size, ggml_backend_t backend) const {
  ggml_tensor bytes = bytes_at(*this, size);
  if (backend) return ggml_backend_tensor_set_async(backend, &bytes, from, 0, size);
  ggml_backend_tensor_set(&bytes, from, 0, size);
}

void Address::read(void* to, size_t size, ggml_backend_t backend) const {
  const ggml_tensor bytes = bytes_at(*this, size);
  if (backend) return ggml_backend_tensor_get_async(backend, &bytes, to, 0, size);
  ggml_backend_tensor_get(&bytes, to, 0, size);
}

void Address::copy_to(Address to, size_t size) const {
  ggml_tensor source = bytes_at(*this, size), target = bytes_at(to, size);
  ggml_backend_tensor_copy(&source, &target);
}

void Address::clear(size_t size) const {
  ggml_tensor bytes = bytes_at(*this, size);
  ggml_backend_tensor_memset(&bytes, 0, 0, size);
}

ggml_backend_buffer_ptr allocate(ggml_backend_buffer_type_t type, size_t size) {
  ggml_backend_buffer_ptr buffer(ggml_backend_buft_alloc_buffer(type, size));
  require(buffer != nullptr, Category::kBudgetExceeded, ggml_backend_buft_name(type), " refused ",
          size, " bytes; set a memory budget that this device can hold");
  return buffer;
}

Buffer Buffer::on(const Device& device, std::shared_ptr<Ledger> ledger, Purpose purpose,
                  size_t size) {
  return {Reservation(std::move(ledger), purpose, size, device),
          ggml_backend_dev_buffer_type(device.handle), size};
}

Buffer Buffer::pinned_for(const Device& device, std::shared_ptr<Ledger> ledger, size_t size) {
  const auto pinned = ggml_backend_dev_host_buffer_type(device.handle);
  return {Reservation(std::move(ledger), Purpose::kTransfer, size),
          pinned ? pinned : ggml_backend_cpu_buffer_type(), size};
}

Buffer::Buffer(Reservation reservation, ggml_backend_buffer_type_t type, size_t size)
    : reservation_(std::move(reservation)), buffer_(allocate(type, size)) {
  ggml_backend_buffer_clear(buffer_.get(), 0);
}

}  // namespace edge0
