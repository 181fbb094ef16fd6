#include "experts/shelves.h"

#include <algorithm>

namespace edge0 {

WeightReader::Matrices matrices_of(const MlpWeights& weights) {
  return {weights.gate, weights.up, weights.down};
}

Shelf::Shelf(size_t slot_bytes, size_t most_slots, std::byte* device_memory)
    : slot_bytes_(slot_bytes),
      own_memory_(Mapping::Growing{device_memory ? 0 : most_slots * slot_bytes}),
      device_memory_(device_memory) {}

void Shelf::resize(size_t count) {
  if (!device_memory_) own_memory_.resize(count * slot_bytes_);
  std::byte* const memory = device_memory_ ? device_memory_ : own_memory_.data();
  while (slots.size() > count) slots.pop_back();
  for (size_t i = slots.size(); i < count; ++i) {
    slots.emplace_back().buffer.memory = memory + i * slot_bytes_;
  }
  open = count;
}

ShelfLayout::ShelfLayout(const Graph& graph) {
  for (const op::Experts& layer : graph.expert_layers()) {
    const size_t bytes = WeightReader::buffer_bytes(matrices_of(layer.weights));
    auto kind = std::find_if(kinds.begin(), kinds.end(),
                             [&](const Kind& other) { return other.slot_bytes == bytes; });
    if (kind == kinds.end()) kind = kinds.insert(kind, {bytes, 0});
    ++kind->layers;
    kind_of.push_back(kind - kinds.begin());
    bytes_for_one_each += bytes;
  }
}

size_t ShelfLayout::largest_slot() const {
  size_t bytes = 0;
  for (const Kind& kind : kinds) bytes = std::max(bytes, kind.slot_bytes);
  return bytes;
}

}  // namespace edge0
