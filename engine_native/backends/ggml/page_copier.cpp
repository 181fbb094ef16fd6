#include "backends/ggml/page_copier.h"

namespace edge0::ggml {
namespace {

constexpr size_t kTensorsPerOperation = 16;

// The same values in both layouts, in the page's order.
struct Pair {
  ggml_tensor *in_page, *in_replica;
};
using Pairs = std::vector<Pair>;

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
  if (state.latent) return {keys};
  const Pair values{g.at(page + span / 2, GGML_TYPE_F16, {size, kPagePositions, heads}, {0, span}),
                    by_position(replica + unit_bytes / 2)};
  return {keys, values};
}

Pairs pairs(Builder& g, const RecurrentState& state, Address page, Address replica) {
  const size_t plain_bytes = sizeof(float) * state.plain;
  const int64_t strips = state.vectors / kStripVectors;
  Pairs both;
  if (state.plain > 0) {
    both.push_back({g.at(page, GGML_TYPE_F32, {state.plain, 1, 1}),
                    g.at(replica, GGML_TYPE_F32, {state.plain, 1, 1})});
  }
  if (strips > 0) {
    both.push_back({g.at(page + plain_bytes, GGML_TYPE_F32, {kStripVectors, state.depth, strips}),
                    ggml_transpose(g, g.at(replica + plain_bytes, GGML_TYPE_F32,
                                           {state.depth, kStripVectors, strips}))});
  }
  return both;
}

// A tensor and those like it that follow, along the fourth axis.
ggml_tensor* repeated(Builder& g, ggml_tensor* first, int count, size_t stride) {
  if (count == 1) return first;
  g.place();
  ggml_tensor* all = g.alias(first);
  all->nb[0] = first->nb[0];
  all->ne[3] = count;
  all->nb[3] = stride;
  return all;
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
      metadata_(ledger, Purpose::kMetadata, bytes_.of(Purpose::kMetadata)) {
  for (size_t kind = 0; kind < layout.pages.kinds.size(); ++kind) {
    runs_.push_back(runs_of(layout, kind));
  }
}

void PageCopier::load(Page& page, Place place) {
  page.address().copy_to(staged_.address(), page.size());
  convert(place, Direction::kToReplica);
}

void PageCopier::store(Page& page, Place place) {
  convert(place, Direction::kToPage);
  staged_.address().copy_to(page.address(), page.size());
}

std::vector<PageCopier::Run> PageCopier::runs_of(const Layout& layout, int kind) {
  const auto& operations = layout.graph.operations();
  std::vector<Run> runs;
  for (int index = 0; index < static_cast<int>(operations.size()); ++index) {
    if (layout.pages.places[index].kind != kind) continue;
    const auto alike = std::find_if(runs.rbegin(), runs.rend(), [&](const Run& run) {
      return operations[run.first].state == operations[index].state;
    });
    if (alike != runs.rend()) {
      Run& run = *alike;
      const size_t in_page =
          layout.pages.places[index].offset - layout.pages.places[run.first].offset;
      const size_t in_replica = layout.units[index].offset - layout.units[run.first].offset;
      if (run.count == 1) run = {run.first, 1, in_page, in_replica};
      if (in_page == run.count * run.page_stride && in_replica == run.count * run.replica_stride) {
        ++run.count;
        continue;
      }
    }
    runs.push_back({index, 1, 0, 0});
  }
  return runs;
}

void PageCopier::convert(Place place, Direction direction) {
  Builder g(layout_.device, metadata_.data(), bytes_.of(Purpose::kMetadata));
  for (const Run& run : runs_[place.kind]) {
    const StateNeed& state = layout_.graph.operations()[run.first].state;
    const auto* positional = std::get_if<PositionalState>(&state);
    const Address page = staged_.address() + layout_.pages.places[run.first].offset;
    const Address replica = layout_.unit(run.first, place.replica,
                                         positional ? place.cell * kPagePositions : place.cell);
    const Pairs both = positional
                           ? pairs(g, *positional, page, replica, layout_.units[run.first].bytes)
                           : pairs(g, std::get<RecurrentState>(state), page, replica);
    for (const Pair& pair : both) {
      ggml_tensor* in_page = repeated(g, pair.in_page, run.count, run.page_stride);
      ggml_tensor* in_replica = repeated(g, pair.in_replica, run.count, run.replica_stride);
      g.emit(direction == Direction::kToPage ? ggml_cpy(g, in_replica, in_page)
                                             : ggml_cpy(g, in_page, in_replica));
    }
  }
  queue_.start(g.finish());
  queue_.synchronize();
}

}  // namespace edge0::ggml
