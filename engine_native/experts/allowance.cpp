#include "experts/allowance.h"

#include <utility>

namespace edge0 {

Allowance::Allowance(const std::shared_ptr<Ledger>& ledger, size_t sure_bytes, size_t most_bytes,
                     Resize resize)
    : most_bytes_(most_bytes),
      resize_(std::move(resize)),
      sure_(ledger, Purpose::kExperts, sure_bytes),
      loan_(ledger, Purpose::kExperts, [this](size_t size) { recall(size); }) {}

Allowance::~Allowance() {
  const std::lock_guard lock(mutex_);
  fit(0);
  loan_.repay(loan_.size());
}

void Allowance::borrow_what_is_spare() {
  const std::lock_guard lock(mutex_);
  extend_loan(most_bytes_);
  fit(total());
}

Reservation Allowance::set_aside(Purpose purpose, size_t size) {
  const std::lock_guard lock(mutex_);
  extend_loan(most_bytes_ + size);
  fit(total() - size);
  return sure_.split(purpose, size);
}

void Allowance::take_back(Reservation part) {
  const std::lock_guard lock(mutex_);
  sure_.merge(std::move(part));
  if (total() > most_bytes_) loan_.repay(std::min(loan_.size(), total() - most_bytes_));
}

void Allowance::extend_loan(size_t wanted_total) {
  if (total() < wanted_total) loan_.extend(wanted_total - total());
}

void Allowance::recall(size_t size) {
  const std::lock_guard lock(mutex_);
  size = std::min(size, loan_.size());
  if (size == 0) return;
  fit(total() - size);
  loan_.repay(size);
}

}  // namespace edge0
