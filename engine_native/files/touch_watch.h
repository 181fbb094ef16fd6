#pragma once

#include <sys/stat.h>

#include <mutex>
#include <utility>

namespace edge0 {

// When the contents last changed, and when anything about the file did.
std::pair<timespec, timespec> change_times(const struct stat& status);

inline bool operator==(timespec a, timespec b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// Tells a file that was only touched from one that was written to, which its times cannot.
// Without inotify, and for changes from another machine, it vouches for nothing.
class TouchWatch {
 public:
  TouchWatch(int descriptor, timespec modified);
  TouchWatch(const TouchWatch&) = delete;
  ~TouchWatch();

  // Whether the contents are still those from the start.
  bool is_intact();

 private:
  void take_events();

  std::mutex mutex_;
  const int descriptor_;
  int events_ = -1;
  timespec known_;
  bool touched_ = false;  // since `known_`
  bool written_ = false;
};

}  // namespace edge0
