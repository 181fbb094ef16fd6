#pragma once

#include <ggml-cpp.h>

#include <memory>

#include "backends/model_options.h"
#include "base/ledger.h"

namespace edge0::ggml {

// A device's queue of work.
class Queue {
 public:
  // What the device's libraries allocate by themselves, where the ledger cannot admit it piece by
  // piece. `operation_bytes` is the most that one operation's tensors take.
  static size_t own_bytes(const ModelOptions& options, size_t operation_bytes);

  Queue(std::shared_ptr<Ledger> ledger, const ModelOptions& options, size_t own_bytes);

  const Device& device() const { return device_; }
  ggml_backend_t handle() const { return handle_.get(); }

  // Only the CPU has any use for this.
  void use_threads(int threads);
  void start(ggml_cgraph* graph);
  void synchronize() { ggml_backend_synchronize(handle()); }

 private:
  const Device& device_;
  Reservation reservation_;
  ggml_backend_ptr handle_;
  ggml_backend_set_n_threads_t set_threads_;
};

}  // namespace edge0::ggml
