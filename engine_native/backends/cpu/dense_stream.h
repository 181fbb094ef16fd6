#pragma once

#include <array>

#include "backends/cpu/placement.h"
#include "backends/cpu/weights.h"
#include "backends/executor.h"
#include "experts/reader.h"

namespace edge0::cpu {

// Reads the matrices of the streamed operations just before they are needed.
//
// The operations take turns in the buffers, so each matrix always lands in the same place, and a
// node finds it like a resident one. A buffer that is done with begins to fill at once, for this
// step or the next.
class DenseStream {
 public:
  static size_t bytes(const Placement& placement);

  // Tells `weights` the places, and returns once the first buffers are full.
  DenseStream(std::shared_ptr<Ledger> ledger, const Placement& placement, ExpertRead mode,
              Weights& weights);

  // Call these around every operation. Any step may be abandoned.
  void before(int operation, const Step& step);
  void after(int operation);

  StorageUse storage_use() const { return reader_.use(); }

 private:
  static constexpr int kNone = -1;
  static constexpr int kBuffers = Placement::kStreamBuffers;

  // A part is a streamed operation, by its place among them.
  struct Buffer : WeightReader::Buffer {
    int part = kNone;
  };

  Buffer& buffer_of(int part) { return buffers_[part % kBuffers]; }
  void ask_for(int part, const Step* step);
  void await(Buffer& buffer, const Step* step);

  const std::vector<Placement::Streamed> parts_;
  std::unordered_map<int, int> part_of_;  // by operation
  HostMemory memory_;
  std::array<Buffer, kBuffers> buffers_;
  WeightReader reader_;  // last, so that its threads stop before their buffers go
};

}  // namespace edge0::cpu
