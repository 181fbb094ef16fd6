// Routed experts in slots on a device. The host routes, as it has to read what is missing, and the
// device runs each expert on its tokens once it is there.
#pragma once

#include "backends/ggml/builder.h"
#include "backends/ggml/low_ranks.h"
#include "backends/ggml/queue.h"
#include "backends/ggml/weights.h"
#include "experts/routing.h"
#include "experts/slots.h"

namespace edge0::ggml {

// A layer's tensors in a program. A use is one of a token's choices.
struct StreamedLayer {
  const op::Experts* op;
  const Graph* graph;
  const Weights* dense;  // which have all its tensors but the stacks
  int index;
  ggml_tensor *x, *scores;
  std::vector<AdapterMask> masks;
  std::optional<Forecast> forecast{};
  ggml_tensor* forecast_scores = nullptr;  // the next layer's likely ones
  // The host has these two filled, by use.
  ggml_tensor *shares = nullptr, *outputs = nullptr;
  ggml_tensor* order = nullptr;  // the uses sorted by expert, then their tokens
  Address scratch{};

  // Runs one expert, given its gate, up and down matrices, on a stretch of `order`.
  ggml_tensor* apply(Builder& builder, int expert, const std::array<Address, 3>& matrices,
                     int first, int count) const;
};

class StreamedExperts final : ExpertRelay {
 public:
  static BytesByPurpose plan_memory(const Graph& graph, const ModelOptions& options);

  StreamedExperts(const std::shared_ptr<Ledger>& ledger, const Graph& graph,
                  const ModelOptions& options, Queue& queue);

  void run(const StreamedLayer& layer, const Step& step);
  ExpertActivity activity() const { return slots_.activity(); }

 private:
  std::byte* buffers(Purpose purpose) override;
  std::byte* landing(int thread) override;
  void upload(std::byte* from, size_t size, std::byte* to) override;
  Address address_of(const std::byte* place) const;

  Queue& queue_;
  BytesByPurpose bytes_;
  Buffer kept_, staged_, landings_;
  HostMemory metadata_;
  ExpertSlots slots_;  // last, so that its readers stop before their buffers go
};

}  // namespace edge0::ggml
