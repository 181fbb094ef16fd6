#include "state/sequence.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/error.h"

namespace edge0 {

PageRef PageSource::create(int kind) const {
  return std::make_shared<Page>(ledger, device, layout.kinds.at(kind).bytes);
}

Sequence::Sequence(std::shared_ptr<const PageSource> source)
    : source_(std::move(source)), pages_(source_->layout.kinds.size()) {}

Sequence::Sequence(std::shared_ptr<const PageSource> source, std::vector<int32_t> tokens,
                   const std::vector<PageRef>& pages, int adapter)
    : Sequence(std::move(source)) {
  adapter_ = adapter;
  tokens_ = std::move(tokens);
  step_start_ = position();
  const std::vector<Need> wanted = needs(source_->layout, position());
  require(pages.size() == wanted.size(), Category::kInvalidArgument, position(), " tokens need ",
          wanted.size(), " pages, not ", pages.size());
  for (size_t i = 0; i < pages.size(); ++i) {
    require(pages[i] && pages[i]->size() == source_->layout.kinds[wanted[i].kind].bytes,
            Category::kInvalidArgument, "page ", i, " is not of the kind that its place needs");
    pages_[wanted[i].kind][wanted[i].index] = pages[i];
  }
}

std::vector<Sequence::Need> Sequence::needs(const StateLayout& layout, int position) {
  std::vector<Need> all;
  for (int kind = 0; kind < static_cast<int>(layout.kinds.size()); ++kind) {
    const auto [first, end] = layout.kinds[kind].needed_at(position);
    for (int index = first; index < end; ++index) {
      all.push_back({kind, index, layout.kinds[kind].end_of(index, position)});
    }
  }
  return all;
}

const PageRef& Sequence::page(int kind, int index) const {
  static const PageRef kNone;
  const auto found = pages_.at(kind).find(index);
  return found == pages_[kind].end() ? kNone : found->second;
}

bool Sequence::holds(int position) const {
  for (size_t kind = 0; kind < pages_.size(); ++kind) {
    const PageKind& shape = source_->layout.kinds[kind];
    if (!shape.forgets()) continue;
    const auto [first, end] = shape.needed_at(position);
    for (int index = first; index < end; ++index) {
      if (!page(kind, index)) return false;
    }
  }
  return true;
}

int Sequence::reachable(int position) const {
  position = std::clamp(position, 0, this->position());
  if (holds(position)) return position;
  int nearest = step_start_ <= position ? step_start_ : 0;
  for (int checkpoint : checkpoints_) {
    if (checkpoint <= position) nearest = std::max(nearest, checkpoint);
  }
  return nearest;
}

int Sequence::rewind(int position) {
  position = reachable(position);
  tokens_.resize(position);
  step_start_ = std::min(step_start_, position);
  checkpoints_.erase(std::upper_bound(checkpoints_.begin(), checkpoints_.end(), position),
                     checkpoints_.end());
  for (size_t kind = 0; kind < pages_.size(); ++kind) prune(kind);
  return position;
}

void Sequence::checkpoint(bool lasting) {
  if (lasting) lasting_ = position();
  const int latest = checkpoints_.empty() ? 0 : checkpoints_.back();
  if (source_->checkpoints == 0 || position() == latest) return;
  checkpoints_.push_back(position());
  if (static_cast<int>(checkpoints_.size()) <= source_->checkpoints) return;
  const bool spares_first = checkpoints_.front() == lasting_ && checkpoints_.size() > 2;
  checkpoints_.erase(checkpoints_.begin() + spares_first);
}

void Sequence::reserve(int rows) {
  step_start_ = position();
  for (size_t kind = 0; kind < pages_.size(); ++kind) {
    const PageRange written = source_->layout.kinds[kind].written_by(position(), rows);
    PageRef spare = prune(kind, written);
    for (int index = written.first; index < written.end; ++index) {
      const PageRef& old = page(kind, index);
      if (old.use_count() == 1) continue;
      // A spare's memory moves to a new Page, so that no back end takes it for the old one.
      PageRef own = spare ? std::make_shared<Page>(std::move(*std::exchange(spare, nullptr)))
                          : source_->create(kind);
      if (old) old->address().copy_to(own->address(), old->size());
      pages_[kind][index] = std::move(own);
    }
  }
}

void Sequence::advance(const std::vector<int32_t>& tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

void Sequence::rest() {
  step_start_ = position();
  rewind(position());
  tokens_.shrink_to_fit();
}

PageRef Sequence::prune(int kind, PageRange also_needed) {
  const PageKind& shape = source_->layout.kinds[kind];
  std::vector<PageRange> needed{shape.needed_at(position()), shape.needed_at(step_start_),
                                also_needed};
  for (int checkpoint : checkpoints_) needed.push_back(shape.needed_at(checkpoint));
  PageRef spare;
  for (auto entry = pages_[kind].begin(); entry != pages_[kind].end();) {
    const auto has_it = [&](PageRange range) { return range.contains(entry->first); };
    if (std::any_of(needed.begin(), needed.end(), has_it)) {
      ++entry;
      continue;
    }
    if (entry->second.use_count() == 1) spare = std::move(entry->second);
    entry = pages_[kind].erase(entry);
  }
  return spare;
}

size_t bytes_held(const std::vector<SequenceRef>& sequences) {
  std::unordered_set<const Page*> seen;
  size_t bytes = 0;
  for (const SequenceRef& sequence : sequences) {
    require(sequence != nullptr, Category::kInvalidArgument, "a sequence is missing");
    for (const auto& pages : sequence->pages_) {
      for (const auto& [index, page] : pages) {
        if (seen.insert(page.get()).second)
          bytes += Page::charge(sequence->source().device, page->size());
      }
    }
  }
  return bytes;
}

}  // namespace edge0
