#pragma once

#include <unordered_map>
#include <vector>

#include "base/cancel_flag.h"
#include "base/host_memory.h"
#include "base/thread_pool.h"
#include "files/tensor.h"

namespace edge0::cpu {

// Tensors read into memory of our own, as they lie in their files. A mapping would not do: it
// ends the process if the file is cut, and changes answers if it is overwritten.
class Weights {
 public:
  static size_t bytes(const std::vector<TensorRef>& tensors);

  Weights(std::shared_ptr<Ledger> ledger, Purpose purpose, std::vector<TensorRef> tensors);

  void read(ThreadPool& pool, int threads, const CancelFlag* cancel);

  // Also finds the tensors of `other`, which must outlive the use of these.
  void borrow(const Weights& other) { places_.insert(other.places_.begin(), other.places_.end()); }
  // The same for one that someone else puts there whenever it is needed.
  void expect(const TensorRef& tensor, std::byte* place) { places_[tensor.get()] = place; }

  const std::byte* data(const TensorRef& tensor) const { return places_.at(tensor.get()); }
  const float* floats(const TensorRef& tensor) const {
    return reinterpret_cast<const float*>(data(tensor));
  }

 private:
  std::vector<TensorRef> tensors_;
  HostMemory memory_;
  std::unordered_map<const Tensor*, std::byte*> places_;
};

}  // namespace edge0::cpu
