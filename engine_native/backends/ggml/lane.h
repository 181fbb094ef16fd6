#pragma once

#include <algorithm>

#include "backends/ggml/programs.h"

namespace edge0::ggml {

// The system memory of one step in flight: its inputs, then its logits, then its guesses.
struct Lane {
  static size_t guesses_offset(const Layout& layout, const Bounds& bounds) {
    return bounds.input_bytes +
           sizeof(float) * layout.options.step_outputs * layout.graph.output().width;
  }

  static size_t bytes(const Layout& layout, const Bounds& bounds) {
    constexpr size_t kLeast = 1 << 20;  // the weights also pass through it
    return std::max(kLeast,
                    guesses_offset(layout, bounds) + sizeof(int32_t) * layout.options.step_outputs);
  }

  Lane(std::shared_ptr<Ledger> ledger, const Layout& layout, const Bounds& bounds)
      : buffer(Buffer::pinned_for(layout.device, std::move(ledger), bytes(layout, bounds))),
        inputs(buffer.address().data),
        logits(reinterpret_cast<float*>(inputs + bounds.input_bytes)),
        guesses(reinterpret_cast<int32_t*>(inputs + guesses_offset(layout, bounds))),
        done(ggml_backend_event_new(layout.device.handle)) {}

  void await(Queue& queue) const {
    done ? ggml_backend_event_synchronize(done.get()) : queue.synchronize();
  }

  const Buffer buffer;
  std::byte* const inputs;
  float* const logits;
  int32_t* const guesses;
  const ggml_backend_event_ptr done;  // null if the device has no events
};

}  // namespace edge0::ggml
