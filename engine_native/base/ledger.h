// The memory budget. Every allocation of the core holds a Reservation, taken before it is made.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/devices.h"

namespace edge0 {

enum class Purpose {
  kResidentWeights,
  kExperts,
  kSessionState,
  kWorkspace,
  kTransfer,
  kStaging,
  kMetadata,
};
inline constexpr std::array kPurposeNames{
    "resident_weights", "experts", "session_state", "workspace", "transfer", "staging", "metadata"};

struct BytesByPurpose : std::array<size_t, kPurposeNames.size()> {
  size_t& of(Purpose purpose) { return (*this)[static_cast<size_t>(purpose)]; }
  size_t of(Purpose purpose) const { return (*this)[static_cast<size_t>(purpose)]; }
  void operator+=(const BytesByPurpose& other) {
    for (size_t i = 0; i < size(); ++i) (*this)[i] += other[i];
  }
};

struct DeviceUsage {
  std::string device;
  bool dedicated;
  size_t current_bytes = 0;
  size_t peak_bytes = 0;
};

struct LedgerSnapshot {
  size_t limit_bytes = 0;
  size_t current_bytes = 0;
  size_t peak_bytes = 0;
  size_t lent_bytes = 0;  // of the current ones
  BytesByPurpose by_purpose{};
  std::vector<DeviceUsage> by_device;
};

class Loan;

class Ledger {
 public:
  explicit Ledger(size_t limit_bytes) { totals_.limit_bytes = limit_bytes; }

  size_t current_bytes() const;
  // The largest reservation that it would admit.
  size_t free_bytes() const;
  bool has_borrowers() const;
  LedgerSnapshot snapshot() const;

 private:
  friend class Reservation;
  friend class Loan;

  void admit(Purpose purpose, const Device& device, size_t size);
  void release(Purpose purpose, const Device& device, size_t size);
  size_t unused_bytes() const;
  void even_out(const Loan& taker, size_t wanted);
  // These three are called under `mutex_`.
  void add(Purpose purpose, const Device& device, size_t size);
  void subtract(Purpose purpose, const Device& device, size_t size);
  DeviceUsage& usage_of(const Device& device);

  std::mutex growth_mutex_;  // held while anything is admitted or lent, also during recalls
  mutable std::mutex mutex_;
  LedgerSnapshot totals_;
  std::vector<Loan*> loans_;  // changed under both
};

// Bytes admitted by a ledger, until release or destruction.
class Reservation {
 public:
  Reservation(std::shared_ptr<Ledger> ledger, Purpose purpose, size_t size,
              const Device& device = cpu_device());
  Reservation(Reservation&&) = default;
  ~Reservation() { release(); }

  size_t size() const { return size_; }
  void release();
  // Hands some of the bytes to another purpose, so that nobody else can take them in between.
  Reservation split(Purpose purpose, size_t size);
  void merge(Reservation part);

 private:
  void take_from(Reservation& other, size_t size);
  Reservation(const Reservation& like, Purpose purpose)
      : ledger_(like.ledger_), purpose_(purpose), size_(0), device_(like.device_) {}

  std::shared_ptr<Ledger> ledger_;  // null once released or moved from
  Purpose purpose_;
  size_t size_;
  const Device* device_;
};

// System memory that nothing else needs for now. Loans never make a ledger refuse a reservation:
// it recalls them first, on the thread that reserves.
class Loan {
 public:
  // Frees and repays that many bytes, or all. It may wait, but not for the ledger.
  using Recall = std::function<void(size_t size)>;

  Loan(std::shared_ptr<Ledger> ledger, Purpose purpose, Recall recall);
  Loan(const Loan&) = delete;
  // The borrower has repaid everything by then.
  ~Loan();

  // One thread at a time calls these three.
  size_t size() const { return size_; }
  // By up to `most`: what is unused, and then from other loans, until it has an even share. It
  // never waits for the ledger, and so may get nothing.
  void extend(size_t most);
  void repay(size_t size);

 private:
  friend class Ledger;

  std::shared_ptr<Ledger> ledger_;
  Purpose purpose_;
  Recall recall_;
  size_t size_ = 0;  // changed under the ledger's `mutex_`
};

}  // namespace edge0
