#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <random>
#include <vector>

#include "backends/model_options.h"
#include "files/file.h"

namespace edge0 {

// Reads through the page cache while that helps, and around it while it does not.
//
// After each cached read, one byte of an earlier read is probed. When most probes find that the
// system has dropped theirs, the cache only costs copies and evictions, so reads turn direct for a
// while. Safe from several threads.
class ReadPolicy {
 public:
  explicit ReadPolicy(ExpertRead mode) : mode_(mode) {}

  // `to` is placed as File::read_direct needs it.
  void read(const File& file, size_t offset, size_t size, std::byte* to);

 private:
  using Clock = std::chrono::steady_clock;

  struct Place {
    const File* file;
    size_t offset;
  };

  bool reads_direct();
  Place remember(Place read);
  void record_probe(bool cached);

  const ExpertRead mode_;
  std::mutex mutex_;
  std::minstd_rand random_;
  std::vector<Place> earlier_;
  float dropped_share_ = 0;  // of recent probes
  Clock::time_point direct_until_;
};

}  // namespace edge0
