#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <vector>

#include "backends/executor.h"
#include "experts/guess_limit.h"
#include "experts/shelves.h"

namespace edge0 {

// An expert's gate, up and down matrices.
using ExpertMatrices = std::array<const std::byte*, 3>;

// Keeps the experts that were used most of late, and reads the others on demand.
//
// Layers share their slots. An expert that ranks below every slot's passes through a staging buffer
// instead. A step of many tokens sweeps over nearly all experts, so it reads further ahead, into
// the slots of the layers that it has passed.
//
// The stepping thread keeps these books, and the reader's threads just fill buffers.
class ExpertSlots {
 public:
  struct Sizes {
    ShelfLayout layout;
    int slots_per_layer, staging;
    size_t slot_bytes() const { return slots_per_layer * layout.bytes_for_one_each; }
    size_t staging_bytes() const { return staging * layout.largest_slot(); }
  };
  struct Ready {
    int expert;
    ExpertMatrices matrices;
  };

  static Sizes sizes(const Graph& graph, int slots_per_layer);

  // Slots that grow begin with none, and their owner has their memory admitted.
  ExpertSlots(const std::shared_ptr<Ledger>& ledger, const Graph& graph,
              const ModelOptions& options, ExpertRelay* relay = nullptr);

  // Starts on a layer, and gives up what an abandoned step left. `choices` lists each token's
  // experts. `predicted` are the next layer's likely ones, to read when these are under way.
  void begin(int layer, const std::vector<int>& choices, const std::vector<int>& predicted);
  // Waits for some more of the layer's experts, which stay in place until the next call.
  // Returns none when all have been given.
  const std::vector<Ready>& next(const Step& step);
  // Lets go of all slots, however the step has ended.
  void end_step();

  // The most that slots that grow can use.
  size_t most_bytes() const { return most_bytes_; }
  // Safe beside a step, from one thread at a time. It waits until the step has let go of the slots
  // that go, and keeps the most useful experts.
  void resize(size_t bytes);

  ExpertActivity activity() const;
  StorageUse storage_use() const { return reader_.use(); }

 private:
  using Key = int;

  void let_go(const std::vector<Key>& demanded);
  void rank(int layer, const std::vector<int>& choices);
  size_t window_for(int tokens) const;
  void start_reads();
  bool start_read(Key key, bool prefetch);
  Slot* find(Key key);
  Slot* place_for(Key key, bool prefetch);
  Slot* place_in_sweep(Key key);
  Slot* least_useful(Shelf& shelf) const;
  float usefulness(const Slot& slot) const;
  void assign(Slot& slot, Key key);
  void collect_ready();
  void vacate(Slot& leaving, Shelf& shelf);

  Shelf& shelf_of(Key key) { return shelves_[sizes_.layout.kind_of[key / experts_]]; }
  const MlpWeights& stacks_of(Key key) const { return layers_[key / experts_].weights; }

  const std::vector<op::Experts> layers_;
  const int experts_;  // in a layer
  const Sizes sizes_;
  const size_t most_bytes_;
  Reservation fixed_slots_, staging_reservation_;  // empty if a relay has the memory
  std::deque<Shelf> shelves_;                      // by kind
  Shelf staging_;

  std::mutex books_mutex_;
  std::vector<Slot*> slot_of_;  // by key
  std::vector<float> uses_;     // by key, decayed with each token

  int layer_ = 0;
  size_t window_ = 0;  // the most slots that a sweep holds; 0: the step is none
  GuessLimit guess_limit_;
  double guess_bytes_ = 0;  // that this layer may still read early
  std::deque<Key> unread_, unread_predictions_;
  std::vector<Slot*> awaited_, given_, predicted_;
  std::vector<Ready> ready_;

  ExpertActivity counts_;
  mutable std::mutex published_mutex_;
  ExpertActivity published_;
  WeightReader reader_;  // last, so that its threads stop before their buffers go
};

}  // namespace edge0
