#pragma once

#include "backends/executor.h"
#include "backends/ggml/weights.h"
#include "backends/model_options.h"

namespace edge0::ggml {

// Attention reads its cache in multiples of this, so that one graph serves so many positions.
constexpr int kSpanUnit = 256;
// Of recurrent state in a replica: one that a step reads, one that it writes, one for a guess.
constexpr int kVersions = 3;

// The sizes for which every GPU has flash attention: powers of two, and these of a latent head.
constexpr int kLatentKeys = 576, kLatentValues = 512;
constexpr int padded_head(int size) {
  if (size > kLatentValues && size <= kLatentKeys) return kLatentKeys;
  return size <= 64 ? 64 : 2 * padded_head((size + 1) / 2);
}

// Where a model's tensors lie on a device. Until the addresses are set and the weights are
// allocated, graphs built from it can only be measured.
//
// GGML's operations cannot follow a page table, so each sequence in a step has a replica of its
// state. There an operation's state is a row of units, and replicas lie one after another.
// Positional: half[keys, any values][heads][padded_head(size)] for each position, in a ring if it
// has a window. Recurrent: float[plain], then float[vectors][depth], for each version.
struct Layout {
  Layout(const Graph& graph, const ModelOptions& options);

  // The positions in a replica.
  int capacity(int window = 0) const;
  Address unit(int operation, int replica, int index) const {
    const Units& own = units[operation];
    return replicas + own.offset + (size_t(replica) * own.count + index) * own.bytes;
  }

  const Graph graph;
  const ModelOptions options;
  const Device& device;
  const StateLayout pages;
  Weights dense, experts;

  struct Units {
    size_t offset = 0, bytes = 0;
    int count = 0;  // in a replica
  };
  Address replicas;
  size_t replicas_bytes = 0;
  std::vector<Units> units;  // by operation

  // The workspace begins with a step's inputs. Then each operation has a region for all its
  // tensors.
  struct Region {
    size_t offset = 0, size = 0;
  };
  Address workspace;
  std::vector<Region> regions;  // by operation
};

// Where a segment's state is.
struct Seat {
  int replica = 0;
  int read_version = 0;

  int write_version() const { return (read_version + 1) % kVersions; }
};

// A step whose segments are in the order of their replicas.
struct SeatedStep : Step {
  std::vector<Seat> seats;          // by segment
  bool with_every_adapter = false;  // as if its segments had them all, to be measured

  const Seat& seat(const Segment& segment) const { return seats[index_of(segment)]; }
};

}  // namespace edge0::ggml
