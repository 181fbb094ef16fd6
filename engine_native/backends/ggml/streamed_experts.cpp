#include "backends/ggml/streamed_experts.h"

#include "backends/ggml/gating.h"
#include "base/arithmetic.h"
#include "experts/routing.h"

namespace edge0::ggml {
namespace {

constexpr size_t kTensorsPerExpert = 32;

size_t landing_bytes(const Graph& graph) {
  size_t largest = 0;
  for (const op::Experts& layer : graph.expert_layers()) {
    const auto& [gate, up, down] = layer.weights;
    largest = std::max({largest, gate->matrix_bytes(), up->matrix_bytes(), down->matrix_bytes()});
  }
  // A block to align it, one for the matrix's offset in its block, and one for its padding.
  return round_up(largest, File::kBlock) + 3 * File::kBlock;
}

Choices choose(const Weights& dense, const Router& router, const ggml_tensor* on_device) {
  std::array<std::vector<float>, 3> copies;
  const auto copy = [&](const TensorRef& tensor, std::vector<float>& to) -> const float* {
    if (!tensor) return nullptr;
    to.resize(router.count());
    dense.address(tensor).read(to.data(), tensor->size);
    return to.data();
  };
  const RouterVectors vectors{copy(router.bias, copies[0]), copy(router.choice_bias, copies[1]),
                              copy(router.expert_scales, copies[2])};
  std::vector<float> scores(ggml_nelements(on_device));
  Address::of(on_device).read(scores.data(), ggml_nbytes(on_device));
  const int tokens = on_device->ne[1], used = router.used;
  Choices choices{std::vector<int>(tokens * used), std::vector<float>(tokens * used)};
  for (int token = 0; token < tokens; ++token) {
    route(router, vectors, &scores[token * router.count()], &choices.experts[token * used],
          &choices.weights[token * used]);
  }
  return choices;
}

template <class T>
void write(Address address, const std::vector<T>& values) {
  address.write(values.data(), values.size() * sizeof(T));
}

}  // namespace

ggml_tensor* StreamedLayer::apply(Builder& g, int expert, const std::array<Address, 3>& matrices,
                                  int first, int count) const {
  const auto indexes = [&](int row) {
    return g.at(Address::of(order) + row * order->nb[1] + first * order->nb[0], order->type,
                {count, 1, 1});
  };
  const auto matrix = [&](const TensorRef& stack, Address address) {
    return g.at(address, stack->type, {stack->extent(0), stack->extent(1), 1});
  };
  g.continue_at(scratch);
  std::vector<AdapterMask> own_masks = masks;
  for (AdapterMask& mask : own_masks)
    mask.tokens = ggml_get_rows(g, g.alias(mask.tokens), indexes(1));
  const LowRanks low_ranks(g, *graph, own_masks, [&](const TensorRef& factor, ggml_tensor* input) {
    return ggml_mul_mat(g, matrix(factor, dense->address(factor) + expert * factor->matrix_bytes()),
                        input);
  });
  const auto multiply = [&](TensorRef MlpWeights::* part, Address address, ggml_tensor* input) {
    const TensorRef& stack = op->weights.*part;
    ggml_tensor* product =
        low_ranks.add(stack, input, ggml_mul_mat(g, matrix(stack, address), input));
    if (!op->biases) return product;
    const TensorRef& biases = (*op->biases).*part;
    const Address own = dense->address(biases) + expert * biases->row_bytes();
    return ggml_add(g, product, g.at(own, GGML_TYPE_F32, {stack->extent(1), 1, 1}));
  };

  ggml_tensor* picked = ggml_get_rows(g, g.alias(x), indexes(1));
  ggml_tensor* gates = multiply(&MlpWeights::gate, matrices[0], picked);
  ggml_tensor* hidden = gated(g, op->gating, multiply(&MlpWeights::up, matrices[1], picked), gates);
  ggml_tensor* by_use = g.at(Address::of(outputs), outputs->type, {x->ne[0], order->ne[0], 1});
  return ggml_set_rows(g, by_use, multiply(&MlpWeights::down, matrices[2], hidden), indexes(0));
}

BytesByPurpose StreamedExperts::plan_memory(const Graph& graph, const ModelOptions& options) {
  const ExpertSlots::Sizes sizes = ExpertSlots::sizes(graph, options.expert_slots);
  BytesByPurpose bytes{};
  bytes.of(Purpose::kExperts) = sizes.slot_bytes();
  bytes.of(Purpose::kStaging) = sizes.staging_bytes();
  bytes.of(Purpose::kTransfer) = WeightReader::kThreads * landing_bytes(graph);
  const size_t tensors = kTensorsPerExpert + 3 * kTensorsPerLowRank * graph.adapters();
  bytes.of(Purpose::kMetadata) =
      Builder::metadata_bytes(tensors * graph.expert_layers()[0].count(), 1);
  return bytes;
}

StreamedExperts::StreamedExperts(const std::shared_ptr<Ledger>& ledger, const Graph& graph,
                                 const ModelOptions& options, Queue& queue)
    : queue_(queue),
      bytes_(plan_memory(graph, options)),
      kept_(Buffer::on(queue.device(), ledger, Purpose::kExperts, bytes_.of(Purpose::kExperts))),
      staged_(Buffer::on(queue.device(), ledger, Purpose::kStaging, bytes_.of(Purpose::kStaging))),
      landings_(Buffer::pinned_for(queue.device(), ledger, bytes_.of(Purpose::kTransfer))),
      metadata_(ledger, Purpose::kMetadata, bytes_.of(Purpose::kMetadata)),
      slots_(ledger, graph, options, this) {}

void StreamedExperts::run(const StreamedLayer& layer, const Step& step) {
  queue_.synchronize();
  const Choices choices = choose(*layer.dense, layer.op->router, layer.scores);
  std::vector<int> predicted;
  if (layer.forecast && layer.forecast->helps(step)) {
    const op::Experts& next = layer.forecast->layer;
    predicted =
        worth_reading(next, choose(*layer.dense, next.router, layer.forecast_scores).experts);
  }
  slots_.begin(layer.index, choices.experts, predicted);

  const UsesByExpert sorted(*layer.op, choices.experts);
  write(Address::of(layer.shares), choices.weights);
  write(Address::of(layer.order), sorted.uses);
  write(Address::of(layer.order) + layer.order->nb[1], sorted.tokens);
  while (true) {
    const std::vector<ExpertSlots::Ready>& ready = slots_.next(step);
    if (ready.empty()) return;
    Builder g(queue_.device(), metadata_.data(), bytes_.of(Purpose::kMetadata));
    for (const auto& [expert, places] : ready) {
      g.emit(layer.apply(g, expert,
                         {address_of(places[0]), address_of(places[1]), address_of(places[2])},
                         sorted.starts[expert], sorted.count(expert)));
    }
    queue_.start(g.finish());
    queue_.synchronize();  // before the slots are given back
  }
}

std::byte* StreamedExperts::buffers(Purpose purpose) {
  return (purpose == Purpose::kExperts ? kept_ : staged_).address().data;
}

std::byte* StreamedExperts::landing(int thread) {
  const size_t each = bytes_.of(Purpose::kTransfer) / WeightReader::kThreads;
  const auto start = reinterpret_cast<uintptr_t>(landings_.address().data + thread * each);
  return reinterpret_cast<std::byte*>(round_up(start, File::kBlock));
}

void StreamedExperts::upload(std::byte* from, size_t size, std::byte* to) {
  std::fill_n(from + size, kMatrixPadding, std::byte{});
  address_of(to).write(from, size + kMatrixPadding);
}

Address StreamedExperts::address_of(const std::byte* place) const {
  const Address kept = kept_.address();
  const bool is_kept = place >= kept.data && place < kept.data + bytes_.of(Purpose::kExperts);
  const Address base = is_kept ? kept : staged_.address();
  return base + (place - base.data);
}

}  // namespace edge0::ggml
