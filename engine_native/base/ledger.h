// The memory budget. Every allocation of the core holds a Reservation, taken before it is made.
#pragma once

#include <array>
#include <cstddef>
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
  BytesByPurpose by_purpose{};
  std::vector<DeviceUsage> by_device;
};

class Ledger {
 public:
  explicit Ledger(size_t limit_bytes) { totals_.limit_bytes = limit_bytes; }

  size_t current_bytes() const;
  LedgerSnapshot snapshot() const;

 private:
  friend class Reservation;

  void admit(Purpose purpose, const Device& device, size_t size);
  void release(Purpose purpose, const Device& device, size_t size);
  DeviceUsage& usage_of(const Device& device);

  mutable std::mutex mutex_;
  LedgerSnapshot totals_;
};

// Bytes admitted by a ledger, until release or destruction.
class Reservation {
 public:
  Reservation(std::shared_ptr<Ledger> ledger, Purpose purpose, size_t size,
              const Device& device = cpu_device());
  Reservation(Reservation&&) = default;
  ~Reservation() { release(); }

  void release();

 private:
  std::shared_ptr<Ledger> ledger_;  // null once released or moved from
  Purpose purpose_;
  size_t size_;
  const Device* device_;
};

}  // namespace edge0
