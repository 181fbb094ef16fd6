#include "base/ledger.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace edge0 {

size_t Ledger::current_bytes() const {
  const std::lock_guard lock(mutex_);
  return totals_.current_bytes;
}

LedgerSnapshot Ledger::snapshot() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

void Ledger::admit(Purpose purpose, const Device& device, size_t size) {
  const std::lock_guard lock(mutex_);
  const size_t left = totals_.limit_bytes - totals_.current_bytes;
  require(size <= left, Category::kBudgetExceeded, kPurposeNames[static_cast<size_t>(purpose)],
          " needs ", size, " bytes, but ", left, " are left of the memory budget of ",
          totals_.limit_bytes);
  DeviceUsage& usage = usage_of(device);
  totals_.by_purpose.of(purpose) += size;
  totals_.peak_bytes = std::max(totals_.peak_bytes, totals_.current_bytes += size);
  usage.peak_bytes = std::max(usage.peak_bytes, usage.current_bytes += size);
}

void Ledger::release(Purpose purpose, const Device& device, size_t size) {
  const std::lock_guard lock(mutex_);
  totals_.by_purpose.of(purpose) -= size;
  totals_.current_bytes -= size;
  usage_of(device).current_bytes -= size;
}

DeviceUsage& Ledger::usage_of(const Device& device) {
  for (DeviceUsage& usage : totals_.by_device) {
    if (usage.device == device.name) return usage;
  }
  return totals_.by_device.emplace_back(DeviceUsage{device.name, device.dedicated});
}

Reservation::Reservation(std::shared_ptr<Ledger> ledger, Purpose purpose, size_t size,
                         const Device& device)
    : ledger_(std::move(ledger)), purpose_(purpose), size_(size), device_(&device) {
  ledger_->admit(purpose, device, size);
}

void Reservation::release() {
  if (const auto ledger = std::exchange(ledger_, nullptr)) {
    ledger->release(purpose_, *device_, size_);
  }
}

}  // namespace edge0
