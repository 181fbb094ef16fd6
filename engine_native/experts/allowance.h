#pragma once

#include <algorithm>
#include <functional>
#include <mutex>

#include "base/ledger.h"

namespace edge0 {

// The memory that slots may fill: a part that they are sure of, and a loan of what is spare.
class Allowance {
 public:
  // Makes the slots fit that many bytes. One thread at a time calls it, but any.
  using Resize = std::function<void(size_t bytes)>;

  // It borrows until it has `most_bytes`.
  Allowance(const std::shared_ptr<Ledger>& ledger, size_t sure_bytes, size_t most_bytes,
            Resize resize);
  ~Allowance();

  // The rest is for the stepping thread, between steps.

  void borrow_what_is_spare();
  // From the sure part, so it cannot be refused.
  Reservation set_aside(Purpose purpose, size_t size);
  void take_back(Reservation part);

 private:
  size_t total() const { return sure_.size() + loan_.size(); }
  void extend_loan(size_t wanted_total);
  void fit(size_t bytes) { resize_(std::min(bytes, most_bytes_)); }
  void recall(size_t size);

  const size_t most_bytes_;
  const Resize resize_;
  std::mutex mutex_;
  Reservation sure_;
  Loan loan_;
};

}  // namespace edge0
