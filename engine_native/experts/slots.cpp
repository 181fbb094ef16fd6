#include "experts/slots.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"

namespace edge0 {
namespace {

constexpr float kUseDecay = 0.95f;
constexpr float kMoreThanAnyUse = 2 / (1 - kUseDecay);
// Staging holds one token's experts for this layer and the next, as far as this size allows.
constexpr size_t kStagingBytes = 48 << 20;
// A sweep has so many tokens, and so many uses for each expert.
constexpr int kSweepTokens = 64, kSweepUses = 2;
// It computes with one part of its window while the others fill.
constexpr int kWindowParts = 4;
constexpr auto kPollTime = std::chrono::microseconds(200);

}  // namespace

ExpertSlots::Sizes ExpertSlots::sizes(const Graph& graph, int slots_per_layer) {
  const ShelfLayout layout(graph);
  const int used = graph.expert_layers().front().used();
  const int staging = std::clamp<size_t>(kStagingBytes / layout.largest_slot(), 2, 2 * used);
  return {layout, slots_per_layer, staging};
}

ExpertSlots::ExpertSlots(const std::shared_ptr<Ledger>& ledger, const Graph& graph,
                         const ModelOptions& options, ExpertRelay* relay)
    : layers_(graph.expert_layers()),
      experts_(layers_.front().count()),
      sizes_(sizes(graph, options.expert_slots)),
      most_bytes_(options.slots_grow ? std::min(experts_ * sizes_.layout.bytes_for_one_each,
                                                ledger->snapshot().limit_bytes)
                                     : sizes_.slot_bytes()),
      fixed_slots_(ledger, Purpose::kExperts, relay || options.slots_grow ? 0 : most_bytes_),
      staging_reservation_(ledger, Purpose::kStaging, relay ? 0 : sizes_.staging_bytes()),
      staging_(sizes_.layout.largest_slot(), sizes_.staging,
               relay ? relay->buffers(Purpose::kStaging) : nullptr),
      slot_of_(layers_.size() * experts_),
      uses_(slot_of_.size()),
      reader_(options.expert_read, relay) {
  std::byte* on_device = relay ? relay->buffers(Purpose::kExperts) : nullptr;
  for (const ShelfLayout::Kind& kind : sizes_.layout.kinds) {
    const size_t most_slots = sizes_.layout.slots_in(most_bytes_, kind);
    shelves_.emplace_back(kind.slot_bytes, most_slots, on_device);
    if (relay) on_device += most_slots * kind.slot_bytes;
  }
  staging_.resize(sizes_.staging);
  if (!options.slots_grow) resize(most_bytes_);
  for (const auto& layer : layers_) {
    for (const TensorRef& stack : matrices_of(layer.weights)) stack->file->expect_random_reads();
  }
}

void ExpertSlots::begin(int layer, const std::vector<int>& choices,
                        const std::vector<int>& predicted) {
  std::vector<Key> demanded;
  for (int expert : choices) demanded.push_back(layer * experts_ + expert);
  std::sort(demanded.begin(), demanded.end());
  demanded.erase(std::unique(demanded.begin(), demanded.end()), demanded.end());
  const int tokens = choices.size() / layers_[layer].used();

  const std::lock_guard lock(books_mutex_);
  let_go(demanded);
  rank(layer, choices);
  layer_ = layer;
  window_ = window_for(tokens);
  guess_bytes_ = guess_limit_.at_layer(layer, tokens, reader_.use());
  for (Key key : demanded) {
    ++counts_.demands;
    if (Slot* slot = find(key)) {
      ++(std::exchange(slot->prefetched, false) ? counts_.prefetches_used : counts_.hits);
      slot->held = true;
      awaited_.push_back(slot);
    } else {
      unread_.push_back(key);
    }
  }
  for (int expert : predicted) unread_predictions_.push_back((layer + 1) * experts_ + expert);
  start_reads();
}

void ExpertSlots::end_step() {
  const std::lock_guard lock(books_mutex_);
  let_go({});
}

// Reads that have not begun are taken back, but for those that are `demanded` now.
void ExpertSlots::let_go(const std::vector<Key>& demanded) {
  for (auto* slots : {&awaited_, &given_, &predicted_}) {
    for (Slot* slot : *slots) {
      slot->held = false;
      if (std::binary_search(demanded.begin(), demanded.end(), slot->key)) continue;
      if (slot->buffer.is_filling() && reader_.withdraw(slot->buffer)) {
        --counts_.loads;
        counts_.bytes -= stacks_of(slot->key).matrix_bytes();
        assign(*slot, Slot::kEmpty);
      }
      counts_.prefetches_wasted += std::exchange(slot->prefetched, false);
    }
    slots->clear();
  }
  unread_.clear();
  unread_predictions_.clear();
}

void ExpertSlots::rank(int layer, const std::vector<int>& choices) {
  const int used = layers_[layer].used(), tokens = choices.size() / used;
  float* uses = &uses_[layer * experts_];
  const float decay = std::pow(kUseDecay, tokens);
  for (int expert = 0; expert < experts_; ++expert) uses[expert] *= decay;
  float weight = 1;
  for (int token = tokens - 1; token >= 0; --token, weight *= kUseDecay) {
    for (int i = 0; i < used; ++i) uses[choices[token * used + i]] += weight;
  }
}

// A layer's worth keeps storage busy through the next attention. Half the slots stay as they are.
size_t ExpertSlots::window_for(int tokens) const {
  if (tokens < kSweepTokens || tokens * layers_[layer_].used() < kSweepUses * experts_) return 0;
  size_t slots = 0;
  for (const Shelf& shelf : shelves_) slots += shelf.open;
  return std::max(staging_.open, std::min<size_t>(experts_, staging_.open + slots / 2));
}

void ExpertSlots::start_reads() {
  while (!unread_.empty() && start_read(unread_.front(), /*prefetch=*/false)) unread_.pop_front();
  // A prediction never takes a buffer that a demand is waiting for.
  while (unread_.empty() && !unread_predictions_.empty() &&
         start_read(unread_predictions_.front(), /*prefetch=*/true)) {
    unread_predictions_.pop_front();
  }
}

// Returns false if it cannot for now.
bool ExpertSlots::start_read(Key key, bool prefetch) {
  Slot* slot = find(key);
  if (!slot) {
    const size_t bytes = stacks_of(key).matrix_bytes();
    if (prefetch && guess_bytes_ < bytes) return false;
    slot = window_ > 0 ? place_in_sweep(key) : place_for(key, prefetch);
    if (!slot) return false;
    assign(*slot, key);
    slot->prefetched = prefetch;
    reader_.fill(slot->buffer, matrices_of(stacks_of(key)), key % experts_);
    if (prefetch) guess_bytes_ -= bytes;
    ++counts_.loads;
    counts_.bytes += bytes;
  }
  slot->held = true;
  (prefetch ? predicted_ : awaited_).push_back(slot);
  return true;
}

// A failed read that nobody waited for is forgotten here, and so tried again.
Slot* ExpertSlots::find(Key key) {
  Slot* slot = slot_of_[key];
  if (slot && !slot->buffer.is_filling() && slot->buffer.error()) assign(*slot, Slot::kEmpty);
  return slot_of_[key];
}

Slot* ExpertSlots::place_for(Key key, bool prefetch) {
  Slot* slot = least_useful(shelf_of(key));
  // A prediction counts as the use that it expects.
  return slot && usefulness(*slot) <= uses_[key] + prefetch ? slot : least_useful(staging_);
}

Slot* ExpertSlots::place_in_sweep(Key key) {
  if (awaited_.size() + given_.size() + predicted_.size() >= window_) return nullptr;
  Slot *kept = least_useful(shelf_of(key)), *staged = least_useful(staging_);
  return kept && (!staged || usefulness(*kept) < usefulness(*staged)) ? kept : staged;
}

Slot* ExpertSlots::least_useful(Shelf& shelf) const {
  Slot* least = nullptr;
  float its_usefulness = INFINITY;
  std::for_each_n(shelf.slots.begin(), shelf.open, [&](Slot& slot) {
    const float own = usefulness(slot);
    if (own >= its_usefulness || slot.is_busy()) return;
    least = &slot;
    its_usefulness = own;
  });
  return least;
}

float ExpertSlots::usefulness(const Slot& slot) const {
  if (slot.key == Slot::kEmpty) return -1;
  const bool sweep_will_need_it = window_ > 0 && slot.key >= (layer_ + 1) * experts_;
  return uses_[slot.key] + (sweep_will_need_it ? kMoreThanAnyUse : 0);
}

void ExpertSlots::assign(Slot& slot, Key key) {
  if (slot.key != Slot::kEmpty) slot_of_[slot.key] = nullptr;
  if (key != Slot::kEmpty) slot_of_[key] = &slot;
  slot.key = key;
  slot.prefetched = false;
}

const std::vector<ExpertSlots::Ready>& ExpertSlots::next(const Step& step) {
  std::unique_lock books(books_mutex_);
  for (Slot* slot : given_) slot->held = false;
  given_.clear();
  ready_.clear();
  while (true) {
    const int64_t seen = reader_.finished_fills();
    start_reads();
    collect_ready();
    if (!ready_.empty() || (awaited_.empty() && unread_.empty())) break;
    if (step.cancelled()) throw StepCancelled{};
    books.unlock();
    counts_.wait_seconds += reader_.await_fill(seen);
    books.lock();
  }
  const std::lock_guard lock(published_mutex_);
  published_ = counts_;
  return ready_;
}

void ExpertSlots::collect_ready() {
  auto end = std::stable_partition(awaited_.begin(), awaited_.end(),
                                   [](Slot* slot) { return !slot->buffer.is_filling(); });
  const ptrdiff_t part = divide_up(window_, kWindowParts);
  if (window_ > 0 && end - awaited_.begin() > part) end = awaited_.begin() + part;
  given_.assign(awaited_.begin(), end);
  awaited_.erase(awaited_.begin(), end);
  for (Slot* slot : given_) {
    if (slot->buffer.error()) std::rethrow_exception(slot->buffer.error());
    const int expert = slot->key % experts_;
    const auto places = reader_.places(slot->buffer, matrices_of(stacks_of(slot->key)), expert);
    ready_.push_back({expert, {places[0], places[1], places[2]}});
  }
}

void ExpertSlots::resize(size_t bytes) {
  std::unique_lock books(books_mutex_);
  for (size_t kind = 0; kind < shelves_.size(); ++kind) {
    Shelf& shelf = shelves_[kind];
    const size_t count = sizes_.layout.slots_in(bytes, sizes_.layout.kinds[kind]);
    shelf.open = std::min(shelf.open, count);
    for (size_t i = count; i < shelf.slots.size(); ++i) {
      while (shelf.slots[i].is_busy()) {
        books.unlock();
        std::this_thread::sleep_for(kPollTime);
        books.lock();
      }
      vacate(shelf.slots[i], shelf);
    }
    shelf.resize(count);
  }
}

// Its expert takes the place of a less useful one, as a copy is much faster than a read.
void ExpertSlots::vacate(Slot& leaving, Shelf& shelf) {
  const Key key = leaving.key;
  if (key == Slot::kEmpty) return;
  Slot* staying = least_useful(shelf);
  const bool moves = staying && usefulness(*staying) < usefulness(leaving);
  assign(leaving, Slot::kEmpty);
  if (!moves) return;
  WeightReader::copy(leaving.buffer, staying->buffer, shelf.slot_bytes());
  assign(*staying, key);
}

ExpertActivity ExpertSlots::activity() const {
  const std::lock_guard lock(published_mutex_);
  return published_;
}

}  // namespace edge0
