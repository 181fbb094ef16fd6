#include "backends/ggml/replicas.h"

#include <utility>

namespace edge0::ggml {

Replicas::Replicas(const std::shared_ptr<Ledger>& ledger, const Layout& layout, Queue& queue)
    : layout_(layout), queue_(queue), copier_(ledger, layout, queue) {
  Replica empty;
  for (const PageKind& kind : layout.pages.kinds) {
    empty.cells.emplace_back(kind.recurrent ? kVersions
                                            : layout.capacity(kind.window) / kPagePositions);
  }
  replicas_.assign(layout.options.step_segments, empty);
}

std::vector<Seat> Replicas::seat(const Step& step) {
  std::vector<Seat> seats;
  for (const Segment& segment : step.segments) {
    const int owned = owned_by(*segment.sequence);
    Seat& seat = seats.emplace_back(Seat{owned >= 0 ? owned : take_replica(segment, step)});
    for (size_t kind = 0; kind < layout_.pages.kinds.size(); ++kind) {
      if (layout_.pages.kinds[kind].recurrent) {
        seat_recurrent(segment, seat, kind);
      } else {
        seat_positional(segment, seat.replica, kind);
      }
    }
  }
  return seats;
}

void Replicas::prepare_guess(Seat seat, int position) {
  for (int kind = 0; kind < static_cast<int>(layout_.pages.kinds.size()); ++kind) {
    if (layout_.pages.kinds[kind].recurrent) {
      vacate({seat.replica, kind, seat.write_version()});
    } else if (position % kPagePositions == 0) {
      vacate(ring_place(seat.replica, kind, position / kPagePositions));
    }
  }
}

void Replicas::write_back(const Sequence& sequence) {
  if (const int replica = owned_by(sequence); replica >= 0) write_back_all(replica);
}

void Replicas::release(const Sequence& sequence, bool sound) {
  const int replica = owned_by(sequence);
  if (replica < 0) return;
  sound ? write_back_all(replica) : wipe(replica);
  replicas_[replica].owner.reset();
}

Replicas::Place Replicas::ring_place(int replica, int kind, int index) const {
  return {replica, kind, static_cast<int>(index % replicas_[replica].cells[kind].size())};
}

int Replicas::owned_by(const Sequence& sequence) const {
  for (size_t replica = 0; replica < replicas_.size(); ++replica) {
    if (replicas_[replica].owner.lock().get() == &sequence) return replica;
  }
  return -1;
}

// A free one if possible, and of those the one that has least to load.
int Replicas::take_replica(const Segment& segment, const Step& step) {
  int best = -1;
  std::pair<bool, int> best_rank{false, -1};
  for (size_t replica = 0; replica < replicas_.size(); ++replica) {
    const auto owner = replicas_[replica].owner.lock();
    const auto is_owner = [&](const Segment& other) { return other.sequence == owner.get(); };
    if (std::any_of(step.segments.begin(), step.segments.end(), is_owner)) continue;
    const std::pair rank(owner == nullptr, pages_held(replica, segment));
    if (rank > best_rank) std::tie(best, best_rank) = std::pair(replica, rank);
  }
  write_back_all(best);
  replicas_[best].owner = segment.sequence->weak_from_this();
  ++changes_;
  return best;
}

int Replicas::pages_held(int replica, const Segment& segment) {
  int held = 0;
  for (const auto& [kind, index, end] : Sequence::needs(layout_.pages, segment.position)) {
    held += cell(ring_place(replica, kind, index)).holds(segment.sequence->page(kind, index));
  }
  return held;
}

void Replicas::seat_positional(const Segment& segment, int replica, int kind) {
  const PageRange needed = layout_.pages.kinds[kind].needed_at(segment.position);
  for (int index = needed.first; index < needed.end; ++index) {
    read(ring_place(replica, kind, index), segment.sequence->page(kind, index));
  }
  const PageRange written = layout_.pages.kinds[kind].written_by(segment.position, segment.rows);
  for (int index = written.first; index < written.end; ++index) {
    write(ring_place(replica, kind, index), segment.sequence->page(kind, index));
  }
}

void Replicas::seat_recurrent(const Segment& segment, Seat& seat, int kind) {
  if (segment.position > 0) {
    const PageRef& before = segment.sequence->page(kind, segment.position);
    for (int version = 0; version < kVersions; ++version) {
      if (cell({seat.replica, kind, version}).holds(before)) seat.read_version = version;
    }
    read({seat.replica, kind, seat.read_version}, before);
  }
  write({seat.replica, kind, seat.write_version()},
        segment.sequence->page(kind, segment.position + segment.rows));
}

void Replicas::read(Place place, const PageRef& page) {
  if (cell(place).holds(page)) return;
  vacate(place);
  ++changes_;
  copier_.load(*page, place);
  cell(place) = {page, page->revision, /*ahead=*/false};
}

void Replicas::write(Place place, const PageRef& page) {
  if (!cell(place).holds(page)) vacate(place);
  cell(place) = {page, ++page->revision, /*ahead=*/true};
}

void Replicas::write_back(Place place) {
  Cell& own = cell(place);
  if (!own.ahead) return;
  const PageRef page = own.page.lock();
  if (page && own.holds(page)) copier_.store(*page, place);
  own.ahead = false;
}

void Replicas::write_back_all(int replica) {
  const auto& cells = replicas_[replica].cells;
  for (int kind = 0; kind < static_cast<int>(cells.size()); ++kind) {
    for (int index = 0; index < static_cast<int>(cells[kind].size()); ++index) {
      write_back({replica, kind, index});
    }
  }
}

void Replicas::vacate(Place place) {
  write_back(place);
  cell(place) = {};
}

// Attention multiplies the positions that it does not see by zero, so they must be numbers.
void Replicas::wipe(int replica) {
  queue_.synchronize();
  for (size_t operation = 0; operation < layout_.units.size(); ++operation) {
    const Layout::Units& units = layout_.units[operation];
    layout_.unit(operation, replica, 0).clear(units.count * units.bytes);
  }
  for (std::vector<Cell>& cells : replicas_[replica].cells) cells.assign(cells.size(), {});
  ++changes_;
}

}  // namespace edge0::ggml
