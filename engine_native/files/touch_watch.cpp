#include "files/touch_watch.h"

#include <unistd.h>

#include <chrono>
#include <string>
#include <thread>

#ifdef __linux__
#include <sys/inotify.h>
#endif

namespace edge0 {

std::pair<timespec, timespec> change_times(const struct stat& status) {
#ifdef __APPLE__
  return {status.st_mtimespec, status.st_ctimespec};
#else
  return {status.st_mtim, status.st_ctim};
#endif
}

TouchWatch::TouchWatch(int descriptor, timespec modified)
    : descriptor_(descriptor), known_(modified) {
#ifdef __linux__
  events_ = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
  if (events_ >= 0) inotify_add_watch(events_, path.c_str(), IN_ATTRIB | IN_MODIFY);
#endif
}

TouchWatch::~TouchWatch() {
  if (events_ >= 0) close(events_);
}

bool TouchWatch::is_intact() {
  const std::lock_guard lock(mutex_);
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) return false;
  take_events();
  const timespec modified = change_times(status).first;
  if (written_ || modified == known_) return !written_;
  // An event comes only after the time has changed.
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  take_events();
  written_ |= !std::exchange(touched_, false);
  known_ = modified;
  return !written_;
}

void TouchWatch::take_events() {
#ifdef __linux__
  // The events of a watched file carry no name, so each is just this structure.
  for (inotify_event event; events_ >= 0 && read(events_, &event, sizeof event) > 0;) {
    touched_ |= event.mask == IN_ATTRIB;
    written_ |= event.mask != IN_ATTRIB;
  }
#endif
}

}  // namespace edge0
