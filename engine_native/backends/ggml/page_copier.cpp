#include "backends/ggml/page_copier.h"

namespace edge0::ggml {
namespace {

constexpr size_t kTensorsPerOperation = 12;

// The same values in both layouts, in the page's order.
struct Pair {
  ggml_tensor *in_page, *in_replica;
};
using Pairs = std::array<Pair, 2>;

Pairs pairs(Builder& g, const PositionalState& state, Address page, Address replica,
            size_t unit_bytes) {
  const int64_t size = state.size, heads = state.heads;
  const size_t span = span_bytes(state);
  const auto by_position = [&](Address address) {
    return g.at(address, GGML_TYPE_F16, {size, kPagePositions, heads},
                {unit_bytes, padded_head(size) * sizeof(ggml_fp16_t)});
  };
  const Pair keys{g.at(page, GGML_TYPE_F16, {kPagePositions, size, heads}, {0, span}),
                  ggml_transpose(g, by_position(replica))};
  const Pair values{g.at(page + span / 2, GGML_TYPE_F16, {size, kPagePositions, heads}, {0, span}),
                    by_position(replica + unit_bytes / 2)};
  return {keys, values};
}

Pairs pairs(Builder& g, const RecurrentState& state, Address page, Address replica) {
  const size_t plain_bytes = sizeof(float) * state.plain;
  const int64_t strips = state.vectors / kStripVectors;
  const Pair plain{g.at(page, GGML_TYPE_F32, {state.plain, 1, 1}),
                   g.at(replica, GGML_TYPE_F32, {state.plain, 1, 1})};
  const Pair vectors{g.at(page + plain_bytes, GGML_TYPE_F32, {kStripVectors, state.depth, strips}),
                     ggml_transpose(g, g.at(replica + plain_bytes, GGML_TYPE_F32,
                                            {state.depth, kStripVectors, strips}))};
  return {plain, vectors};
}

}  // namespace

BytesByPurpose PageCopier::plan_memory(const Layout& layout) {
  BytesByPurpose bytes{};
  bytes.of(Purpose::kWorkspace) = layout.pages.largest_page();
  bytes.of(Purpose::kMetadata) =
      Builder::metadata_bytes(kTensorsPerOperation * layout.units.size(), 1);
  return bytes;
}

PageCopier::PageCopier(const std::shared_ptr<Ledger>& ledger, const Layout& layout, Queue& queue)
    : layout_(layout),
      queue_(queue),
      bytes_(plan_memory(layout)),
      staged_(
          Buffer::on(layout.device, ledger, Purpose::kWorkspace, bytes_.of(Purpose::kWorkspace))),
      metadata_(ledger, Purpose::kMetadata, bytes_.of(Purpose::kMetadata)) {}

void PageCopier::load(Page& page, Place place) {
  page.address().copy_to(staged_.address(), page.size());
  convert(place, Direction::kToReplica);
}

void PageCopier::store(Page& page, Place place) {
  convert(place, Direction::kToPage);
  staged_.address().copy_to(page.address(), page.size());
}

void PageCopier::convert(Place place, Direction direction) {
  Builder g(layout_.device, metadata_.data(), bytes_.of(Purpose::kMetadata));
  for (const Operation& operation : layout_.graph.operations()) {
    const int index = layout_.graph.index_of(operation);
    if (layout_.pages.places[index].kind != place.kind) continue;
    const Address page = staged_.address() + layout_.pages.places[index].offset;
    const auto* positional = std::get_if<PositionalState>(&operation.state);
    const Address replica =
        layout_.unit(index, place.replica, positional ? place.cell * kPagePositions : place.cell);
    const Pairs both = positional
                           ? pairs(g, *positional, page, replica, layout_.units[index].bytes)
                           : pairs(g, std::get<RecurrentState>(operation.state), page, replica);
    for (const auto& [in_page, in_replica] : both) {
      g.emit(direction == Direction::kToPage ? ggml_cpy(g, in_replica, in_page)
                                             : ggml_cpy(g, in_page, in_replica));
    }
  }
  queue_.start(g.finish());
  queue_.synchronize();
}

}  // namespace edge0::ggml
