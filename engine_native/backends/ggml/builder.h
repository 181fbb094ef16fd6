#pragma once

#include <vector>

#include "base/device_memory.h"

namespace edge0::ggml {

// Builds GGML graphs in memory that it is lent, and gives each new tensor the next free address.
//
// GGML's own allocator would not do: its need does not grow steadily with a graph's shape, so no
// plan could bound it, and it overlaps tensors, which stops a backend from fusing their operations.
class Builder {
 public:
  // The memory that so many tensors need, in so many graphs.
  static size_t metadata_bytes(size_t tensors, size_t graphs);

  // With null for `metadata`, the graphs last only as long as the builder.
  Builder(const Device& device, std::byte* metadata, size_t size);

  operator ggml_context*() const { return context_.get(); }

  // A tensor over memory that exists already. A stride of 0 is the usual one.
  ggml_tensor* at(Address address, ggml_type type, std::array<int64_t, 3> shape,
                  std::array<size_t, 2> strides = {});
  // The same values, with no memory of how they were computed.
  ggml_tensor* alias(const ggml_tensor* tensor);
  ggml_tensor* contiguous(ggml_tensor* tensor);

  // Places the new tensors, and returns the next free address. Throws if the device lacks an
  // operation, which would else end the process.
  Address place();
  // Later tensors go here, whatever was placed there before.
  void continue_at(Address address);
  // Just past the highest tensor placed since the last call; null if there is none.
  std::byte* take_high_water();

  // Has the tensor computed after all that were emitted before it.
  ggml_tensor* emit(ggml_tensor* tensor);
  // What `build` makes takes its room and meets its checks, but is never computed.
  template <class Build>
  void rehearse(Build build) {
    const size_t emitted = emitted_.size();
    build();
    emitted_.resize(emitted);
  }
  // The graph of what was emitted since the last call. Older tensors enter it only as aliases.
  ggml_cgraph* finish();

  size_t tensor_count() const { return placed_; }

 private:
  void require_support(const ggml_tensor* tensor) const;

  const Device& device_;
  ggml_context_ptr context_;
  ggml_tensor* last_placed_ = nullptr;
  size_t placed_ = 0, finished_ = 0;
  Address free_;
  std::byte* high_water_ = nullptr;
  std::vector<ggml_tensor*> emitted_;
};

}  // namespace edge0::ggml
