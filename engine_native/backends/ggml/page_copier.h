#pragma once

#include "backends/ggml/layout.h"
#include "backends/ggml/queue.h"

namespace edge0::ggml {

// Copies pages to and from replicas. The device converts between the two layouts.
class PageCopier {
 public:
  // A page's place in a replica: its index in the ring, or its version.
  struct Place {
    int replica, kind, cell;
  };

  static BytesByPurpose plan_memory(const Layout& layout);

  PageCopier(const std::shared_ptr<Ledger>& ledger, const Layout& layout, Queue& queue);

  // Both wait for the steps that are under way, and then for the copy.
  void load(Page& page, Place place);
  void store(Page& page, Place place);

 private:
  enum class Direction { kToReplica, kToPage };

  // Operations of one kind with equal state at even distances, which one kernel copies together.
  struct Run {
    int first, count;
    size_t page_stride, replica_stride;
  };

  static std::vector<Run> runs_of(const Layout& layout, int kind);
  void convert(Place place, Direction direction);

  const Layout& layout_;
  Queue& queue_;
  std::vector<std::vector<Run>> runs_;  // by kind
  BytesByPurpose bytes_;
  Buffer staged_;  // one page
  HostMemory metadata_;
};

}  // namespace edge0::ggml
