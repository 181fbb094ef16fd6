#pragma once

#include <algorithm>
#include <string>

#include "kernels/kernels.h"

namespace edge0 {

enum class ExpertRead { kAuto, kCached, kDirect };

struct ModelOptions {
  int context = 0;
  int step_rows = 0;      // most tokens in a step, over all its segments
  int step_outputs = 1;   // most rows of logits from a step
  int step_segments = 1;  // most sequences in a step
  int threads = 1;
  int prefill_threads = 1;
  std::string device = "CPU";
  std::string prefill_device;  // runs GGML's own operations; empty: `device` prefills too
  int expert_slots = 0;        // for each layer; 0: all experts are resident
  ExpertRead expert_read = ExpertRead::kAuto;
  int checkpoints = 0;        // the most in a sequence
  bool ggml_kernels = false;  // GGML's own operations, also on the CPU
  const kernels::Backend* cpu_kernels = &kernels::best();
  // These three need our CPU kernels.
  bool slots_grow = false;     // they borrow what is spare, and make way for a long step
  bool table_in_file = false;  // embeddings are read by the row, unless a product needs them too
  size_t streamed_bytes = 0;   // of dense weights are read in each step, or as many as can be

  int most_threads() const { return std::max(threads, prefill_threads); }
};

}  // namespace edge0
