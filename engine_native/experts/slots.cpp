#include "experts/slots.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

namespace edge0 {
namespace {

constexpr float kUseDecay = 0.95f;
// Staging holds one token's experts for this layer and the next, as far as this size allows.
constexpr size_t kStagingBytes = 48 << 20;

}  // namespace

ExpertSlots::Sizes ExpertSlots::sizes(const Graph& graph, int slots_per_layer) {
  const auto& layers = graph.expert_layers();
  size_t bytes = 0;
  for (const auto& layer : layers)
    bytes = std::max(bytes, ExpertReader::buffer_bytes(layer.weights));
  const int staging = std::clamp<size_t>(kStagingBytes / bytes, 2, 2 * layers.front().used());
  return {bytes, static_cast<int>(slots_per_layer * layers.size()), staging};
}

ExpertSlots::ExpertSlots(const std::shared_ptr<Ledger>& ledger, const Graph& graph,
                         const ModelOptions& options, ExpertRelay* relay)
    : layers_(graph.expert_layers()),
      experts_(layers_.front().count()),
      sizes_(sizes(graph, options.expert_slots)),
      slot_memory_(ledger, Purpose::kExperts, relay ? 0 : sizes_.slot_bytes()),
      staging_memory_(ledger, Purpose::kStaging, relay ? 0 : sizes_.staging_bytes()),
      slots_(sizes_.slots + sizes_.staging),
      slot_of_(layers_.size() * experts_),
      uses_(slot_of_.size()),
      reader_(options.expert_read, relay) {
  std::byte* kept = relay ? relay->buffers(Purpose::kExperts) : slot_memory_.data();
  std::byte* staged = relay ? relay->buffers(Purpose::kStaging) : staging_memory_.data();
  for (int i = 0; i < sizes_.slots; ++i) {
    slots_[i].buffer.memory = kept + i * sizes_.buffer_bytes;
  }
  for (int i = 0; i < sizes_.staging; ++i) {
    slots_[sizes_.slots + i].buffer.memory = staged + i * sizes_.buffer_bytes;
  }
  for (const auto& layer : layers_) {
    const auto& [gate, up, down] = layer.weights;
    for (const TensorRef& stack : {gate, up, down}) stack->file->expect_random_reads();
  }
}

void ExpertSlots::begin(int layer, const std::vector<int>& choices,
                        const std::vector<int>& predicted) {
  for (auto* slots : {&awaited_, &given_}) {
    for (Slot* slot : *slots) slot->held = false;
    slots->clear();
  }
  unread_.clear();
  unread_predictions_.clear();
  rank(layer, choices);

  std::vector<Key> demanded;
  for (int expert : choices) demanded.push_back(layer * experts_ + expert);
  std::sort(demanded.begin(), demanded.end());
  demanded.erase(std::unique(demanded.begin(), demanded.end()), demanded.end());
  settle_predictions(demanded);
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

void ExpertSlots::settle_predictions(const std::vector<Key>& demanded) {
  for (Slot* slot : predicted_) {
    slot->held = false;
    if (std::binary_search(demanded.begin(), demanded.end(), slot->key)) continue;
    if (!std::exchange(slot->prefetched, false)) continue;
    if (reader_.withdraw(slot->buffer)) {
      --counts_.loads;
      counts_.bytes -= layers_[slot->key / experts_].weights.matrix_bytes();
      empty(*slot);
    } else {
      ++counts_.prefetches_wasted;
    }
  }
  predicted_.clear();
}

void ExpertSlots::start_reads() {
  while (!unread_.empty() && start_read(unread_.front(), /*prefetch=*/false)) unread_.pop_front();
  // A prediction never takes a buffer that a demand is waiting for.
  while (unread_.empty() && !unread_predictions_.empty() &&
         start_read(unread_predictions_.front(), /*prefetch=*/true)) {
    unread_predictions_.pop_front();
  }
}

// Returns false if no buffer is free for now.
bool ExpertSlots::start_read(Key key, bool prefetch) {
  Slot* slot = find(key);
  if (!slot) {
    slot = least_useful(0, sizes_.slots);
    // A prediction counts as the use that it expects.
    if (!slot || usefulness(*slot) > uses_[key] + prefetch) {
      slot = least_useful(sizes_.slots, slots_.size());
    }
    if (!slot) return false;
    empty(*slot);
    slot->key = key;
    slot->prefetched = prefetch;
    slot_of_[key] = slot;
    const MlpWeights& stacks = layers_[key / experts_].weights;
    reader_.fill(slot->buffer, stacks, key % experts_);
    ++counts_.loads;
    counts_.bytes += stacks.matrix_bytes();
  }
  slot->held = true;
  (prefetch ? predicted_ : awaited_).push_back(slot);
  return true;
}

// A failed read that nobody waited for is forgotten here, and so tried again.
ExpertSlots::Slot* ExpertSlots::find(Key key) {
  Slot* slot = slot_of_[key];
  if (slot && !slot->buffer.is_filling() && slot->buffer.error()) empty(*slot);
  return slot_of_[key];
}

ExpertSlots::Slot* ExpertSlots::least_useful(int first, int end) {
  Slot* least = nullptr;
  for (int i = first; i < end; ++i) {
    Slot& slot = slots_[i];
    if (slot.held || slot.buffer.is_filling()) continue;
    if (!least || usefulness(slot) < usefulness(*least)) least = &slot;
  }
  return least;
}

void ExpertSlots::empty(Slot& slot) {
  if (slot.key != kNone) slot_of_[slot.key] = nullptr;
  slot.key = kNone;
  slot.prefetched = false;
}

const std::vector<ExpertSlots::Ready>& ExpertSlots::next(const Step& step) {
  for (Slot* slot : given_) slot->held = false;
  given_.clear();
  ready_.clear();
  while (true) {
    const int64_t seen = reader_.finished_fills();
    start_reads();
    collect_ready();
    if (!ready_.empty() || (awaited_.empty() && unread_.empty())) break;
    if (step.cancelled()) throw StepCancelled{};
    const auto start = std::chrono::steady_clock::now();
    reader_.await_fill(seen);
    counts_.wait_seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  const std::lock_guard lock(published_mutex_);
  published_ = counts_;
  return ready_;
}

void ExpertSlots::collect_ready() {
  const auto filled = std::stable_partition(awaited_.begin(), awaited_.end(),
                                            [](Slot* slot) { return slot->buffer.is_filling(); });
  given_.assign(filled, awaited_.end());
  awaited_.erase(filled, awaited_.end());
  for (Slot* slot : given_) {
    if (slot->buffer.error()) std::rethrow_exception(slot->buffer.error());
    ready_.push_back({slot->key % experts_, slot->buffer.matrices()});
  }
}

ExpertActivity ExpertSlots::activity() const {
  const std::lock_guard lock(published_mutex_);
  return published_;
}

}  // namespace edge0
