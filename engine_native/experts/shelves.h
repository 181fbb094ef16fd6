// The memory of the slots.
#pragma once

#include <deque>
#include <vector>

#include "base/host_memory.h"
#include "experts/reader.h"
#include "graph/graph.h"

namespace edge0 {

WeightReader::Matrices matrices_of(const MlpWeights& weights);

struct Slot {
  static constexpr int kEmpty = -1;

  WeightReader::Buffer buffer;
  int key = kEmpty;         // an expert of a layer, numbered over all layers
  bool held = false;        // needed now or predicted, so not to be replaced
  bool prefetched = false;  // read on a prediction that is still open

  bool is_busy() const { return held || buffer.is_filling(); }
};

// Slots of one size, end to end. They come and go at the end, and the others stay where they are.
class Shelf {
 public:
  // In system memory of its own, or else in `device_memory`.
  Shelf(size_t slot_bytes, size_t most_slots, std::byte* device_memory = nullptr);

  size_t slot_bytes() const { return slot_bytes_; }
  void resize(size_t count);

  std::deque<Slot> slots;
  size_t open = 0;  // the slots beyond these are about to go, and take no new expert

 private:
  size_t slot_bytes_;
  Mapping own_memory_;
  std::byte* device_memory_;
};

// Layers whose experts have the same size share a shelf.
struct ShelfLayout {
  struct Kind {
    size_t slot_bytes;
    int layers;
  };

  explicit ShelfLayout(const Graph& graph);

  size_t largest_slot() const;
  // Each layer brings the same number of slots to its shelf, or the same fraction of one.
  size_t slots_in(size_t all_bytes, const Kind& kind) const {
    return all_bytes * kind.layers / bytes_for_one_each;
  }

  std::vector<Kind> kinds;
  std::vector<int> kind_of;       // by layer
  size_t bytes_for_one_each = 0;  // a slot for every layer
};

}  // namespace edge0
