#include "backends/ggml/weights.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace edge0::ggml {

void Weights::add(const std::vector<TensorRef>& group) {
  std::vector<TensorRef> run;
  size_t stride = 0;
  const auto end_run = [&] {
    if (run.empty()) return;
    for (const TensorRef& tensor : run) places_[tensor.get()].stride = stride;
    bytes_ += round_up(stride * run[0]->extent(2), kAlignment) + kMatrixPadding;
    run.clear();
    stride = 0;
  };
  for (const TensorRef& tensor : group) {
    require(!tensor->in_strips, Category::kIncompatible,
            "only our CPU kernels read weights in strips");
    if (places_.count(tensor.get())) continue;
    if (!run.empty() && (run[0]->type != tensor->type || stride % kAlignment != 0)) end_run();
    places_[tensor.get()].offset = bytes_ + stride;
    stride += tensor->matrix_bytes();
    run.push_back(tensor);
    tensors_.push_back(tensor);
  }
  end_run();
}

void Weights::allocate(const Device& device, std::shared_ptr<Ledger> ledger, Purpose purpose) {
  base_ = buffer_.emplace(Buffer::on(device, std::move(ledger), purpose, bytes_)).address();
}

void Weights::read(std::byte* through, size_t piece_bytes, const CancelFlag* cancel) const {
  for (const TensorRef& tensor : tensors_) {
    const Place place = places_.at(tensor.get());
    const size_t matrix = tensor->matrix_bytes();
    for (size_t at = 0, size; at < tensor->size; at += size) {
      require(!cancel || !cancel->is_set(), Category::kRuntimeEnded, "loading was cancelled");
      size = std::min(piece_bytes, matrix - at % matrix);
      tensor->read(at, size, through);
      (base_ + place.offset + at / matrix * place.stride + at % matrix).write(through, size);
    }
  }
}

bool Weights::adjoin(const TensorRef& first, const TensorRef& second) const {
  return places_.at(first.get()).offset + first->matrix_bytes() == places_.at(second.get()).offset;
}

ggml_tensor* Weights::tensor(Builder& builder, const TensorRef& tensor, int64_t rows) const {
  const Place place = places_.at(tensor.get());
  return builder.at(base_ + place.offset, tensor->type,
                    {tensor->extent(0), rows ? rows : tensor->extent(1), tensor->extent(2)},
                    {0, tensor->extent(2) > 1 ? place.stride : 0});
}

}  // namespace edge0::ggml
