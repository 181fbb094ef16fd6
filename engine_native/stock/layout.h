#pragma once

#include <atomic>

#include "executor.h"
#include "graph.h"
#include "model_options.h"
#include "stock/weights.h"

namespace edge0::stock {

// Attention reads its cache in multiples of this, so that one graph serves so many positions.
constexpr int kSpanUnit = 256;

// Where a model's tensors lie on a device. Until `workspace` is set and the weights are allocated,
// graphs built from it can only be measured.
struct Layout {
  Layout(const Graph& graph, const ModelOptions& options);

  // Where an operation's unit lies in a sequence's memory, which has the common layout.
  size_t state_offset(int operation, int unit) const {
    return state[operation].offset + unit * state[operation].unit_bytes;
  }

  const Graph graph;
  const ModelOptions options;
  const Device& device;
  const int capacity;  // positions in a cache
  Weights dense, experts;

  struct Units {
    size_t offset, unit_bytes;
  };
  std::vector<Units> state;  // by operation
  size_t state_bytes = 0;

  // The workspace begins with a step's inputs. Then each operation has a region for all its
  // tensors.
  struct Region {
    size_t offset = 0, size = 0;
  };
  Address workspace;
  std::vector<Region> regions;  // by operation
};

struct DeviceState : StateMemory {
  DeviceState(std::shared_ptr<Ledger> ledger, const Layout& layout)
      : buffer(Buffer::on(layout.device, std::move(ledger), Purpose::kSessionState,
                          layout.state_bytes)) {}
  ~DeviceState() override {
    if (last_write) ggml_backend_event_synchronize(last_write.get());
  }

  static DeviceState& of(const Segment& segment) {
    return static_cast<DeviceState&>(*segment.memory);
  }

  static inline std::atomic<int64_t> created{0};
  const int64_t id = ++created;  // unlike its address, never used again
  const Buffer buffer;
  std::shared_ptr<ggml_backend_event> last_write;
};

}  // namespace edge0::stock
