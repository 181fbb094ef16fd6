#include "backends/cpu/weights.h"

#include <algorithm>
#include <exception>

#include "base/arithmetic.h"
#include "base/error.h"

namespace edge0::cpu {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kPieceBytes = 8 << 20;

}  // namespace

size_t Weights::bytes(const std::vector<TensorRef>& tensors) {
  size_t total = 0;
  for (const TensorRef& tensor : tensors) total += round_up(tensor->size, kAlignment);
  return total;
}

Weights::Weights(std::shared_ptr<Ledger> ledger, Purpose purpose, std::vector<TensorRef> tensors)
    : tensors_(std::move(tensors)), memory_(std::move(ledger), purpose, bytes(tensors_)) {
  std::byte* place = memory_.data();
  for (const TensorRef& tensor : tensors_) {
    places_[tensor.get()] = place;
    place += round_up(tensor->size, kAlignment);
  }
}

void Weights::read(ThreadPool& pool, int threads, const CancelFlag* cancel) {
  std::vector<std::pair<const Tensor*, size_t>> pieces;
  for (const TensorRef& tensor : tensors_) {
    for (size_t at = 0; at < tensor->size; at += kPieceBytes) pieces.emplace_back(tensor.get(), at);
  }
  std::vector<std::exception_ptr> errors(threads);
  pool.run(pieces.size(), threads, [&](int index, int thread) {
    if (errors[thread]) return;
    const auto [tensor, at] = pieces[index];
    try {
      require(!cancel || !cancel->is_set(), Category::kRuntimeEnded, "loading was cancelled");
      tensor->read(at, std::min(kPieceBytes, tensor->size - at), places_.at(tensor) + at);
    } catch (...) {
      errors[thread] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace edge0::cpu
