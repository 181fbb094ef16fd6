#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "backends/executor.h"
#include "base/host_memory.h"
#include "experts/reader.h"

namespace edge0 {

// Keeps the experts that were used most of late, and reads the others on demand.
//
// All layers share one pool of slots. An expert that ranks below every slot's passes through a
// staging buffer instead, so a long prefill does not flush the pool. Only the stepping thread
// keeps these books; the reader's threads just fill buffers.
class ExpertSlots {
 public:
  struct Sizes {
    size_t buffer_bytes;
    int slots, staging;
    size_t slot_bytes() const { return slots * buffer_bytes; }
    size_t staging_bytes() const { return staging * buffer_bytes; }
  };
  struct Ready {
    int expert;
    ExpertMatrices matrices;
  };

  static Sizes sizes(const Graph& graph, int slots_per_layer);

  ExpertSlots(const std::shared_ptr<Ledger>& ledger, const Graph& graph,
              const ModelOptions& options, ExpertRelay* relay = nullptr);

  // Starts on a layer, and gives up what an abandoned step left. `choices` lists each token's
  // experts. `predicted` are the next layer's likely ones, to read when these are under way.
  void begin(int layer, const std::vector<int>& choices, const std::vector<int>& predicted);
  // Waits for some more of the layer's experts, which stay in place until the next call.
  // Returns none when all have been given.
  const std::vector<Ready>& next(const Step& step);

  ExpertActivity activity() const;

 private:
  // An expert of a layer, numbered over all layers.
  using Key = int;
  static constexpr Key kNone = -1;

  struct Slot {
    ExpertReader::Buffer buffer;
    Key key = kNone;
    bool held = false;        // needed now or predicted, so not to be replaced
    bool prefetched = false;  // read on a prediction that is still open
  };

  void rank(int layer, const std::vector<int>& choices);
  void settle_predictions(const std::vector<Key>& demanded);
  void start_reads();
  bool start_read(Key key, bool prefetch);
  Slot* find(Key key);
  Slot* least_useful(int first, int end);
  float usefulness(const Slot& slot) const { return slot.key == kNone ? -1 : uses_[slot.key]; }
  void empty(Slot& slot);
  void collect_ready();

  const std::vector<op::Experts> layers_;
  const int experts_;  // in a layer
  const Sizes sizes_;
  HostMemory slot_memory_, staging_memory_;  // empty if a relay has the memory
  std::vector<Slot> slots_;                  // the staging buffers come last
  std::vector<Slot*> slot_of_;               // by key
  std::vector<float> uses_;                  // by key, decayed with each token

  std::deque<Key> unread_, unread_predictions_;
  std::vector<Slot*> awaited_, given_, predicted_;
  std::vector<Ready> ready_;

  ExpertActivity counts_;
  mutable std::mutex published_mutex_;
  ExpertActivity published_;
  ExpertReader reader_;  // last, so that its threads stop before their buffers go
};

}  // namespace edge0
