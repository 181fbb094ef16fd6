#include "experts/read_policy.h"

#include <utility>

namespace edge0 {
namespace {

constexpr size_t kRememberedReads = 4096;
constexpr float kProbeWeight = 1.0f / 16;
constexpr float kThrashingShare = 0.6f;
constexpr auto kDirectTime = std::chrono::minutes(2);

}  // namespace

void ReadPolicy::read(const File& file, size_t offset, size_t size, std::byte* to) {
  if (reads_direct()) return file.read_direct(offset, size, to);
  file.read(offset, size, to);
  if (mode_ != ExpertRead::kAuto) return;
  const Place probed = remember({&file, offset + size / 2});
  record_probe(probed.file->is_cached(probed.offset));
}

bool ReadPolicy::reads_direct() {
  const std::lock_guard lock(mutex_);
  return mode_ == ExpertRead::kDirect || Clock::now() < direct_until_;
}

// Returns an earlier read to probe. A probe caches its page, so the next one moves on a block.
ReadPolicy::Place ReadPolicy::remember(Place read) {
  const std::lock_guard lock(mutex_);
  if (earlier_.size() < kRememberedReads) earlier_.push_back(read);
  Place& chosen = earlier_[random_() % earlier_.size()];
  if (earlier_.size() == kRememberedReads) return std::exchange(chosen, read);
  if (chosen.offset >= File::kBlock) chosen.offset -= File::kBlock;
  return chosen;
}

void ReadPolicy::record_probe(bool cached) {
  const std::lock_guard lock(mutex_);
  dropped_share_ += kProbeWeight * (!cached - dropped_share_);
  if (dropped_share_ < kThrashingShare) return;
  direct_until_ = Clock::now() + kDirectTime;
  dropped_share_ = 0;
  earlier_.clear();
}

}  // namespace edge0
