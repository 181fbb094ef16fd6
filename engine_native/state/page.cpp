#include "state/page.h"

#include "base/arithmetic.h"

namespace edge0 {
namespace {

constexpr size_t kSystemGrain = 4 << 10, kGpuGrain = 2 << 20;

bool is_cpu(const Device& device) { return &device == &cpu_device(); }

}  // namespace

size_t Page::charge(const Device& device, size_t size) {
  return round_up(size, is_cpu(device) || size <= kGpuGrain / 2 ? kSystemGrain : kGpuGrain);
}

Page::Page(std::shared_ptr<Ledger> ledger, const Device& device, size_t size)
    : device_(&device), size_(size) {
  const size_t bytes = charge(device, size);
  if (is_cpu(device)) {
    host_ = std::make_unique<HostMemory>(std::move(ledger), Purpose::kSessionState, bytes);
    buffer_.reset(ggml_backend_cpu_buffer_from_ptr(host_->data(), size));
  } else {
    on_device_.emplace(std::move(ledger), Purpose::kSessionState, bytes, device);
  }
}

Address Page::address() {
  if (!buffer_) buffer_ = allocate(ggml_backend_dev_buffer_type(device_->handle), size_);
  return Address::of(buffer_.get());
}

}  // namespace edge0
