#include "hand_over.h"

#include <array>
#include <set>

#include "host_memory.h"

namespace edge0 {
namespace {

constexpr int kPositionsAtOnce = 256;

struct Layer {
  int operation;
  size_t unit_bytes;
};

template <class Kind>
std::vector<Layer> layers_of(const Graph& graph) {
  std::vector<Layer> layers;
  for (const Operation& operation : graph.operations()) {
    if (const auto* kind = std::get_if<Kind>(&operation.kind)) {
      layers.push_back({graph.index_of(operation), unit_bytes(*kind)});
    }
  }
  return layers;
}

struct Replica {
  std::unique_ptr<StateMemory> memory;
  // What is up to date here. The other replica has the rest.
  int positions = 0;
  std::set<int> versions;
};

struct Replicas : StateMemory, std::array<Replica, 2> {};

class HandOver : public Executor {
 public:
  HandOver(std::shared_ptr<Ledger> ledger, const Graph& graph,
           std::unique_ptr<DeviceExecutor> decoder, std::unique_ptr<DeviceExecutor> prefiller)
      : sides_{std::move(decoder), std::move(prefiller)},
        attention_(layers_of<op::Attention>(graph)),
        recurrent_(layers_of<op::DeltaRule>(graph)),
        common_(std::move(ledger), Purpose::kTransfer, hand_over_bytes(graph)) {}

  std::unique_ptr<StateMemory> allocate_state() const override {
    auto replicas = std::make_unique<Replicas>();
    for (int side : {0, 1}) (*replicas)[side].memory = sides_[side]->allocate_state();
    return replicas;
  }

  void run(const Step& step) override {
    side_ = step.is_prefill();
    Step own = step;
    for (Segment& segment : own.segments) {
      Replicas& replicas = static_cast<Replicas&>(*segment.memory);
      catch_up(replicas, segment);
      segment.memory = replicas[side_].memory.get();
    }
    sides_[side_]->run(own);
    for (const Segment& segment : step.segments) {
      Replica& replica = static_cast<Replicas&>(*segment.memory)[side_];
      replica.positions += segment.rows;
      replica.versions.insert(segment.write_version);
    }
  }

  const float* logits(int row) const override { return sides_[side_]->logits(row); }

  ExpertActivity expert_activity() const override {
    const ExpertActivity a = sides_[0]->expert_activity(), b = sides_[1]->expert_activity();
    return {a.demands + b.demands,
            a.hits + b.hits,
            a.loads + b.loads,
            a.bytes + b.bytes,
            a.prefetches_used + b.prefetches_used,
            a.prefetches_wasted + b.prefetches_wasted,
            a.wait_seconds + b.wait_seconds};
  }

 private:
  // Afterwards this side has all that the segment reads, and neither claims what it overwrites.
  void catch_up(Replicas& replicas, const Segment& segment) {
    Replica& own = replicas[side_];
    for (int first = own.positions; first < segment.position; first += kPositionsAtOnce) {
      fetch(replicas, attention_, first, std::min(kPositionsAtOnce, segment.position - first));
    }
    if (segment.position > 0 && own.versions.insert(segment.read_version).second) {
      fetch(replicas, recurrent_, segment.read_version, 1);
    }
    own.positions = segment.position;
    for (Replica& replica : replicas) {
      replica.positions = std::min(replica.positions, segment.position);
      replica.versions.erase(segment.write_version);
    }
  }

  void fetch(Replicas& replicas, const std::vector<Layer>& layers, int first, int count) {
    for (const Layer& layer : layers) {
      std::fill_n(common_.data(), count * layer.unit_bytes, std::byte{});
      for (int side : {1 - side_, side_}) {
        sides_[side]->exchange(*replicas[side].memory, {layer.operation, first, count,
                                                        common_.data(), /*inward=*/side == side_});
      }
    }
  }

  std::array<std::unique_ptr<DeviceExecutor>, 2> sides_;
  int side_ = 0;  // of the present or the last step
  std::vector<Layer> attention_, recurrent_;
  HostMemory common_;
};

}  // namespace

size_t hand_over_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Layer& layer : layers_of<op::Attention>(graph)) {
    bytes = std::max(bytes, kPositionsAtOnce * layer.unit_bytes);
  }
  for (const Layer& layer : layers_of<op::DeltaRule>(graph)) {
    bytes = std::max(bytes, layer.unit_bytes);
  }
  return bytes;
}

std::unique_ptr<Executor> hand_over(std::shared_ptr<Ledger> ledger, const Graph& graph,
                                    std::unique_ptr<DeviceExecutor> decoder,
                                    std::unique_ptr<DeviceExecutor> prefiller) {
  return std::make_unique<HandOver>(std::move(ledger), graph, std::move(decoder),
                                    std::move(prefiller));
}

}  // namespace edge0
