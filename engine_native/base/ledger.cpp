#include "base/ledger.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace edge0 {

size_t Ledger::current_bytes() const {
  const std::lock_guard lock(mutex_);
  return totals_.current_bytes;
}

size_t Ledger::free_bytes() const {
  const std::lock_guard lock(mutex_);
  return totals_.limit_bytes - totals_.current_bytes + totals_.lent_bytes;
}

bool Ledger::has_borrowers() const {
  const std::lock_guard lock(mutex_);
  return !loans_.empty();
}

LedgerSnapshot Ledger::snapshot() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

void Ledger::admit(Purpose purpose, const Device& device, size_t size) {
  const std::lock_guard growing(growth_mutex_);
  const size_t left = free_bytes();
  require(size <= left, Category::kBudgetExceeded, kPurposeNames[static_cast<size_t>(purpose)],
          " needs ", size, " bytes, but ", left, " are left of the memory budget of ",
          totals_.limit_bytes);
  for (const Loan* loan : loans_) {
    if (const size_t unused = unused_bytes(); unused < size) loan->recall_(size - unused);
  }
  const std::lock_guard lock(mutex_);
  add(purpose, device, size);
}

void Ledger::release(Purpose purpose, const Device& device, size_t size) {
  const std::lock_guard lock(mutex_);
  subtract(purpose, device, size);
}

size_t Ledger::unused_bytes() const { return totals_.limit_bytes - current_bytes(); }

// Or a model that ran first would keep all spare memory from those that run now.
void Ledger::even_out(const Loan& taker, size_t wanted) {
  for (const Loan* giver : loans_) {
    std::unique_lock lock(mutex_);
    const size_t unused = totals_.limit_bytes - totals_.current_bytes;
    const size_t share = (unused + totals_.lent_bytes) / loans_.size();
    const size_t due = std::min(share, taker.size_ + wanted), sure = taker.size_ + unused;
    if (due <= sure || giver->size_ <= share) continue;
    const size_t size = std::min(due - sure, giver->size_ - share);
    lock.unlock();
    giver->recall_(size);
  }
}

void Ledger::add(Purpose purpose, const Device& device, size_t size) {
  DeviceUsage& usage = usage_of(device);
  totals_.by_purpose.of(purpose) += size;
  totals_.peak_bytes = std::max(totals_.peak_bytes, totals_.current_bytes += size);
  usage.peak_bytes = std::max(usage.peak_bytes, usage.current_bytes += size);
}

void Ledger::subtract(Purpose purpose, const Device& device, size_t size) {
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

Reservation Reservation::split(Purpose purpose, size_t size) {
  Reservation part(*this, purpose);
  part.take_from(*this, size);
  return part;
}

void Reservation::merge(Reservation part) { take_from(part, part.size_); }

void Reservation::take_from(Reservation& other, size_t size) {
  const std::lock_guard lock(ledger_->mutex_);
  ledger_->subtract(other.purpose_, *other.device_, size);
  ledger_->add(purpose_, *device_, size);
  other.size_ -= size;
  size_ += size;
}

Loan::Loan(std::shared_ptr<Ledger> ledger, Purpose purpose, Recall recall)
    : ledger_(std::move(ledger)), purpose_(purpose), recall_(std::move(recall)) {
  const std::lock_guard growing(ledger_->growth_mutex_);
  const std::lock_guard lock(ledger_->mutex_);
  ledger_->loans_.push_back(this);
}

Loan::~Loan() {
  const std::lock_guard growing(ledger_->growth_mutex_);
  const std::lock_guard lock(ledger_->mutex_);
  std::vector<Loan*>& loans = ledger_->loans_;
  loans.erase(std::find(loans.begin(), loans.end(), this));
}

void Loan::extend(size_t most) {
  const std::unique_lock growing(ledger_->growth_mutex_, std::try_to_lock);
  if (!growing) return;
  ledger_->even_out(*this, most);
  const size_t size = std::min(most, ledger_->unused_bytes());
  const std::lock_guard lock(ledger_->mutex_);
  ledger_->add(purpose_, cpu_device(), size);
  ledger_->totals_.lent_bytes += size;
  size_ += size;
}

void Loan::repay(size_t size) {
  const std::lock_guard lock(ledger_->mutex_);
  ledger_->subtract(purpose_, cpu_device(), size);
  ledger_->totals_.lent_bytes -= size;
  size_ -= size;
}

}  // namespace edge0
