#include "backends/ggml/builder.h"

#include <ggml-impl.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace edge0::ggml {

size_t Builder::metadata_bytes(size_t tensors, size_t graphs) {
  // A graph lists and hashes its tensors, in tables whose sizes are rounded up.
  constexpr size_t kListingBytes = 128, kGraphBytes = 1024;
  return round_up(tensors * (ggml_tensor_overhead() + kListingBytes) + graphs * kGraphBytes,
                  kAlignment);
}

Builder::Builder(const Device& device, std::byte* metadata, size_t size)
    : device_(device), context_(ggml_init({size, metadata, /*no_alloc=*/true})) {}

ggml_tensor* Builder::at(Address address, ggml_type type, std::array<int64_t, 3> shape,
                         std::array<size_t, 2> strides) {
  ggml_tensor* tensor = ggml_new_tensor(*this, type, shape.size(), shape.data());
  tensor->buffer = address.buffer;
  tensor->data = address.data;
  if (strides[0]) tensor->nb[1] = strides[0];
  tensor->nb[2] = strides[1] ? strides[1] : tensor->nb[1] * shape[1];
  tensor->nb[3] = std::max(tensor->nb[1] * shape[1], tensor->nb[2] * shape[2]);
  return tensor;
}

ggml_tensor* Builder::alias(const ggml_tensor* tensor) {
  return at(Address::of(tensor), tensor->type, {tensor->ne[0], tensor->ne[1], tensor->ne[2]},
            {tensor->nb[1], tensor->nb[2]});
}

ggml_tensor* Builder::contiguous(ggml_tensor* tensor) {
  return ggml_is_contiguous(tensor) ? tensor : ggml_cont(*this, tensor);
}

Address Builder::place() {
  while (ggml_tensor* tensor = last_placed_ ? ggml_get_next_tensor(*this, last_placed_)
                                            : ggml_get_first_tensor(*this)) {
    require_support(tensor);
    Address address = Address::of(tensor);
    if (tensor->view_src) {
      address = Address::of(tensor->view_src) + tensor->view_offs;
    } else if (!tensor->data) {
      const auto type = ggml_backend_dev_buffer_type(device_.handle);
      address = free_;
      free_ = free_ + round_up(ggml_backend_buft_get_alloc_size(type, tensor), kAlignment);
      high_water_ = std::max(high_water_, free_.data);
    }
    tensor->buffer = address.buffer;
    tensor->data = address.data;
    last_placed_ = tensor;
    ++placed_;
  }
  return free_;
}

void Builder::require_support(const ggml_tensor* tensor) const {
  if (tensor->op == GGML_OP_NONE || ggml_backend_dev_supports_op(device_.handle, tensor)) return;
  const ggml_tensor* operand = tensor->src[0] ? tensor->src[0] : tensor;
  throw Error(Category::kIncompatible, device_.name, " has no ", ggml_op_desc(tensor),
              " for rows of ", operand->ne[0], " ", ggml_type_name(operand->type),
              " values; use another device or quantization");
}

void Builder::continue_at(Address address) {
  place();
  free_ = address;
}

std::byte* Builder::take_high_water() {
  place();
  return std::exchange(high_water_, nullptr);
}

ggml_tensor* Builder::emit(ggml_tensor* tensor) { return emitted_.emplace_back(tensor); }

ggml_cgraph* Builder::finish() {
  place();
  const size_t size = placed_ - std::exchange(finished_, placed_);
  ggml_cgraph* graph = ggml_new_graph_custom(*this, size, /*grads=*/false);
  // Promises that the graph never changes, which spares CUDA comparing each node at each step.
  graph->uid = ggml_graph_next_uid();
  for (ggml_tensor* tensor : std::exchange(emitted_, {})) ggml_build_forward_expand(graph, tensor);
  return graph;
}

}  // namespace edge0::ggml
