#pragma once

#include "backends/ggml/page_copier.h"

namespace edge0::ggml {

// Keeps the books of the replicas, which are a write-back cache of pages.
//
// A step writes only to the replica. The page follows when another sequence is to share it, when
// its sequence rests or moves, or when its cell is needed. So a shared page is never behind.
class Replicas {
 public:
  Replicas(const std::shared_ptr<Ledger>& ledger, const Layout& layout, Queue& queue);

  // For each segment, a replica that holds all that it reads.
  std::vector<Seat> seat(const Step& step);
  // Clears the way for a token that is computed at `position` before its step is asked for.
  void prepare_guess(Seat seat, int position);
  void write_back(const Sequence& sequence);
  void release(const Sequence& sequence, bool sound);

  // Rises whenever a replica changes other than by a step.
  int64_t changes() const { return changes_; }

 private:
  using Place = PageCopier::Place;

  struct Cell {
    std::weak_ptr<Page> page;
    int64_t revision = 0;
    bool ahead = false;  // of its page

    bool holds(const PageRef& other) const {
      return page.lock() == other && revision == other->revision;
    }
  };
  struct Replica {
    std::weak_ptr<const Sequence> owner;
    std::vector<std::vector<Cell>> cells;  // by kind
  };

  Cell& cell(Place place) { return replicas_[place.replica].cells[place.kind][place.cell]; }
  Place ring_place(int replica, int kind, int index) const;
  int owned_by(const Sequence& sequence) const;  // -1: none
  int take_replica(const Segment& segment, const Step& step);
  int pages_held(int replica, const Segment& segment);
  void seat_positional(const Segment& segment, int replica, int kind);
  void seat_recurrent(const Segment& segment, Seat& seat, int kind);

  void read(Place place, const PageRef& page);
  void write(Place place, const PageRef& page);
  void write_back(Place place);
  void write_back_all(int replica);
  void vacate(Place place);
  void wipe(int replica);

  const Layout& layout_;
  Queue& queue_;
  PageCopier copier_;
  std::vector<Replica> replicas_;
  int64_t changes_ = 0;
};

}  // namespace edge0::ggml
