#include "history.h"

#include <algorithm>

namespace edge0 {

int History::reachable(int position) const {
  position = std::clamp(position, 0, position_);
  if (versions_.empty()) return position;
  int nearest = 0;
  for (const Version& version : versions_) {
    if (version.position <= position) nearest = std::max(nearest, version.position);
  }
  return nearest;
}

int History::rewind(int position) {
  position_ = reachable(position);
  for (size_t i = 0; i < versions_.size(); ++i) {
    if (versions_[i].position > position_) versions_[i] = {};
    if (versions_[i].position == position_) current_ = i;
  }
  return position_;
}

void History::checkpoint() {
  if (versions_.size() <= 2 || position_ == 0) return;
  versions_[current_].kept = true;
  std::vector<Version*> kept;
  for (Version& version : versions_) {
    if (version.kept) kept.push_back(&version);
  }
  if (kept.size() <= versions_.size() - 2) return;
  // The earliest one stays if it can: it follows the system prompt, which conversations share.
  std::sort(kept.begin(), kept.end(), [](auto* a, auto* b) { return a->position < b->position; });
  kept[kept.size() > 2 ? 1 : 0]->kept = false;
}

int History::take_version() {
  int taken = -1;
  for (int i = 0; i < static_cast<int>(versions_.size()); ++i) {
    if (i == current_ || versions_[i].kept) continue;
    if (taken < 0 || versions_[i].position < versions_[taken].position) taken = i;
  }
  if (taken < 0) return 0;
  versions_[taken] = {};
  return taken;
}

void History::advance(int tokens, int written_version) {
  position_ += tokens;
  current_ = written_version;
  if (!versions_.empty()) versions_[current_].position = position_;
}

}  // namespace edge0
