#include "backends/cpu/weights.h"

#include <algorithm>
#include <exception>

#include "base/arithmetic.h"
#include "base/error.h"

namespace edge0::cpu {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kPieceBytes = 8 << 20;
constexpr size_t kBufferBytes = 256 << 10;  // so that rows are interleaved from the cache

}  // namespace

size_t Weights::bytes(const std::vector<TensorRef>& tensors) {
  size_t total = 0;
  for (const TensorRef& tensor : tensors) total += round_up(tensor->size, kAlignment);
  return total;
}

Weights::Weights(std::shared_ptr<Ledger> ledger, Purpose purpose, std::vector<TensorRef> tensors,
                 const kernels::Backend& backend)
    : tensors_(std::move(tensors)), memory_(std::move(ledger), purpose, bytes(tensors_)) {
  std::byte* place = memory_.data();
  for (const TensorRef& tensor : tensors_) {
    const kernels::ProductKernel* kernel = backend.product(tensor->product_type());
    places_[tensor.get()] = {place, kernel && kernel->interleave ? kernel : nullptr};
    place += round_up(tensor->size, kAlignment);
  }
}

std::vector<Weights::Piece> Weights::pieces() const {
  std::vector<Piece> all;
  for (const TensorRef& tensor : tensors_) {
    size_t whole = tensor->size, step = kPieceBytes;
    if (const kernels::ProductKernel* kernel = places_.at(tensor.get()).interleaver) {
      whole = tensor->matrix_bytes();
      step = round_up(step, kernel->tile_rows * tensor->row_bytes());
    }
    for (size_t first = 0; first < tensor->size; first += whole) {
      for (size_t at = 0; at < whole; at += step) {
        all.push_back({tensor.get(), first + at, std::min(step, whole - at)});
      }
    }
  }
  return all;
}

void Weights::read(const Piece& piece, std::vector<std::byte>& buffer) const {
  const auto [data, kernel] = places_.at(piece.tensor);
  const Tensor& tensor = *piece.tensor;
  size_t at = piece.at;
  if (kernel) {
    const size_t row_bytes = tensor.row_bytes(), tile_bytes = kernel->tile_rows * row_bytes;
    const size_t start = at - at % tensor.matrix_bytes();
    const kernels::Matrix matrix{data + start, row_bytes, static_cast<int>(tensor.extent(1))};
    buffer.resize(round_up(kBufferBytes, tile_bytes));
    for (const size_t end = at + piece.size - piece.size % tile_bytes; at < end;) {
      const size_t size = std::min(buffer.size(), end - at);
      tensor.read(at, size, buffer.data());
      for (size_t tile = 0; tile < size; tile += tile_bytes, at += tile_bytes) {
        kernel->interleave(matrix, (at - start) / row_bytes, &buffer[tile]);
      }
    }
  }
  tensor.read(at, piece.at + piece.size - at, data + at);
}

void Weights::read(ThreadPool& pool, int threads, const CancelFlag* cancel) {
  const std::vector<Piece> all = pieces();
  std::vector<std::vector<std::byte>> buffers(threads);
  std::vector<std::exception_ptr> errors(threads);
  pool.run(all.size(), threads, [&](int index, int thread) {
    if (errors[thread]) return;
    try {
      require(!cancel || !cancel->is_set(), Category::kRuntimeEnded, "loading was cancelled");
      read(all[index], buffers[thread]);
    } catch (...) {
      errors[thread] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

bool Weights::is_interleaved(const Tensor& tensor) const {
  const auto found = places_.find(&tensor);
  return found != places_.end() && found->second.interleaver;
}

void Weights::decode_row(const TensorRef& table, int index, float* out) const {
  const auto [data, kernel] = places_.at(table.get());
  const int rows = table->extent(1);
  if (!kernel || index >= rows - rows % kernel->tile_rows) {
    return table->decode_row(data + index * table->row_bytes(), out);
  }
  std::vector<std::byte> stored(table->row_bytes());
  kernel->restore_row({data, stored.size(), rows}, index, stored.data());
  table->decode_row(stored.data(), out);
}

}  // namespace edge0::cpu
