#pragma once

#include <list>

#include "backends/ggml/lowering.h"
#include "base/host_memory.h"

namespace edge0::ggml {

// What the program of any step fits in.
struct Bounds {
  // Measures the largest step, and gives each operation its region in the layout.
  explicit Bounds(Layout& layout);

  size_t input_bytes;
  size_t workspace_bytes;
  size_t operation_bytes = 0;
  size_t metadata_bytes;
};

// Steps of equal shape run the same program: they differ only in tokens and positions.
using Shape = std::vector<int64_t>;
Shape shape_of(const Layout& layout, const SeatedStep& step);

// Whether the step after this one may begin before it is asked for. If it never is, that must have
// cost little, which rules out slots.
bool can_run_ahead(const Layout& layout, const Step& step);
// Whether the device itself picks the tokens for that.
bool guesses_after(const Layout& layout, const Step& step);

// The programs of the latest shapes. CUDA captures a graph on its second run, and then replays it.
class Programs {
 public:
  static constexpr size_t kKept = 8;

  Programs(std::shared_ptr<Ledger> ledger, const Layout& layout, const Bounds& bounds);

  const Program& find(const SeatedStep& step);

 private:
  struct Entry {
    // Used again and again, which also bounds the captured graphs: CUDA files them by address.
    std::byte* metadata;
    Shape shape{};
    Program program{};
  };

  const Layout& layout_;
  const Bounds& bounds_;
  HostMemory metadata_;
  std::list<Entry> entries_;  // the latest first
};

}  // namespace edge0::ggml
