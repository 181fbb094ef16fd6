#pragma once

#include <unordered_map>
#include <vector>

#include "base/cancel_flag.h"
#include "base/host_memory.h"
#include "base/thread_pool.h"
#include "files/tensor.h"
#include "kernels/kernels.h"

namespace edge0::cpu {

// Tensors read into memory of our own, and laid out for their kernels. A mapping would not do: it
// ends the process if the file is cut, and changes answers if it is overwritten.
class Weights {
 public:
  static size_t bytes(const std::vector<TensorRef>& tensors);

  Weights(std::shared_ptr<Ledger> ledger, Purpose purpose, std::vector<TensorRef> tensors,
          const kernels::Backend& backend);

  void read(ThreadPool& pool, int threads, const CancelFlag* cancel);

  // Also finds the tensors of `other`, which must outlive the use of these.
  void borrow(const Weights& other) { places_.insert(other.places_.begin(), other.places_.end()); }
  // The same for one that someone else puts there, as it lies in the file, whenever it is needed.
  void expect(const TensorRef& tensor, std::byte* place) { places_[tensor.get()] = {place}; }

  const std::byte* data(const TensorRef& tensor) const { return places_.at(tensor.get()).data; }
  const float* floats(const TensorRef& tensor) const {
    return reinterpret_cast<const float*>(data(tensor));
  }
  // False too for a tensor that is not here.
  bool is_interleaved(const Tensor& tensor) const;
  void decode_row(const TensorRef& table, int index, float* out) const;

 private:
  struct Place {
    std::byte* data;
    const kernels::ProductKernel* interleaver = nullptr;
  };
  // Bytes of a tensor that one thread reads. Those to be interleaved are rows of one matrix.
  struct Piece {
    const Tensor* tensor;
    size_t at, size;
  };

  std::vector<Piece> pieces() const;
  void read(const Piece& piece, std::vector<std::byte>& buffer) const;

  std::vector<TensorRef> tensors_;
  HostMemory memory_;
  std::unordered_map<const Tensor*, Place> places_;
};

}  // namespace edge0::cpu
