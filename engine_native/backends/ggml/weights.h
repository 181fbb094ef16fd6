#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "backends/ggml/builder.h"
#include "base/cancel_flag.h"
#include "files/tensor.h"

namespace edge0::ggml {

// Tensors in one buffer of a device. Matrices that multiply the same input lie one after another
// where their types allow, so that one product serves them all; stacks do so expert by expert.
class Weights {
 public:
  // Gives places to those of the group that have none yet.
  void add(const std::vector<TensorRef>& group);
  size_t bytes() const { return bytes_; }

  void allocate(const Device& device, std::shared_ptr<Ledger> ledger, Purpose purpose);
  void read(std::byte* through, size_t piece_bytes, const CancelFlag* cancel) const;

  Address address(const TensorRef& tensor) const { return base_ + places_.at(tensor.get()).offset; }
  bool adjoin(const TensorRef& first, const TensorRef& second) const;
  // With `rows`, it runs on into the tensors that adjoin it.
  ggml_tensor* tensor(Builder& builder, const TensorRef& tensor, int64_t rows = 0) const;

 private:
  struct Place {
    size_t offset;
    size_t stride;  // between a stack's matrices
  };

  std::vector<TensorRef> tensors_;
  std::unordered_map<const Tensor*, Place> places_;
  size_t bytes_ = 0;
  std::optional<Buffer> buffer_;
  Address base_;
};

}  // namespace edge0::ggml
