#include "experts/reader.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace edge0 {
namespace {

constexpr auto kLongestSleep = std::chrono::milliseconds(5);
// A large matrix is read in pieces, so that all threads work on it.
constexpr size_t kPieceBytes = 4 << 20;

double in_seconds(std::chrono::duration<double> time) { return time.count(); }

// A matrix lies at its offset within a block of the file, so that direct reads need no copy.
size_t room_for(const Tensor& stack) {
  return round_up(stack.matrix_bytes(), File::kBlock) + File::kBlock;
}

}  // namespace

size_t WeightReader::buffer_bytes(const Matrices& matrices) {
  size_t bytes = 0;
  for (const TensorRef& stack : matrices) bytes += room_for(*stack);
  return bytes;
}

WeightReader::WeightReader(ExpertRead mode, ExpertRelay* relay) : policy_(mode), relay_(relay) {
  try {
    for (int i = 0; i < kThreads; ++i) threads_.emplace_back([this, i] { serve(i); });
  } catch (...) {
    stop();
    throw;
  }
}

WeightReader::~WeightReader() { stop(); }

void WeightReader::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  queued_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::vector<std::byte*> WeightReader::places(const Buffer& buffer, const Matrices& matrices,
                                             int index) const {
  std::vector<std::byte*> all;
  std::byte* room = buffer.memory;
  for (const TensorRef& stack : matrices) {
    all.push_back(room + (relay_ ? 0 : stack->matrix_offset(index) % File::kBlock));
    room += room_for(*stack);
  }
  return all;
}

void WeightReader::fill(Buffer& buffer, const Matrices& matrices, int index) {
  const std::vector<std::byte*> to = places(buffer, matrices, index);
  {
    const std::lock_guard lock(mutex_);
    const size_t earlier = queue_.size();
    for (size_t i = 0; i < matrices.size(); ++i) {
      const size_t first = matrices[i]->matrix_offset(index);
      const size_t end = first + matrices[i]->matrix_bytes();
      for (size_t at = first; at < end; at += queue_.back().size) {
        // Pieces meet on blocks, as a direct read writes whole ones. A relay takes whole matrices.
        const size_t most = relay_ ? end - at : kPieceBytes - at % File::kBlock;
        queue_.push_back(
            {&buffer, matrices[i]->file.get(), at, std::min(most, end - at), to[i] + (at - first)});
      }
    }
    buffer.error_ = nullptr;
    buffer.pending_ = buffer.reads_ = queue_.size() - earlier;
  }
  queued_.notify_all();
}

bool WeightReader::withdraw(Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  const auto is_for_buffer = [&](const Read& read) { return read.buffer == &buffer; };
  const size_t queued = std::count_if(queue_.begin(), queue_.end(), is_for_buffer);
  if (queued < buffer.reads_) return false;
  queue_.erase(std::remove_if(queue_.begin(), queue_.end(), is_for_buffer), queue_.end());
  buffer.pending_ = 0;
  return true;
}

void WeightReader::copy(const Buffer& from, Buffer& to, size_t size) {
  std::memcpy(to.memory, from.memory, size);
  to.error_ = from.error_;
}

double WeightReader::await_fill(int64_t seen) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(mutex_);
  finished_.wait_for(lock, kLongestSleep, [&] { return finished_fills_ > seen; });
  const double seconds = in_seconds(Clock::now() - start);
  use_.wait_seconds += seconds;
  return seconds;
}

StorageUse WeightReader::use() const {
  const std::lock_guard lock(mutex_);
  return use_;
}

void WeightReader::count_reading(int change) {
  const Clock::time_point now = Clock::now();
  if (reading_ > 0) use_.busy_seconds += in_seconds(now - counted_until_);
  counted_until_ = now;
  reading_ += change;
}

void WeightReader::carry_out(const Read& read, int thread) {
  std::byte* to = relay_ ? relay_->landing(thread) + read.offset % File::kBlock : read.to;
  policy_.read(*read.file, read.offset, read.size, to);
  if (relay_) relay_->upload(to, read.size, read.to);
}

void WeightReader::serve(int thread) {
  std::unique_lock lock(mutex_);
  while (true) {
    queued_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const Read read = queue_.front();
    queue_.pop_front();
    count_reading(+1);
    lock.unlock();
    std::exception_ptr error;
    try {
      carry_out(read, thread);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    count_reading(-1);
    use_.bytes += read.size;
    if (error) read.buffer->error_ = std::move(error);
    if (--read.buffer->pending_ == 0) {
      ++finished_fills_;
      finished_.notify_one();
    }
  }
}

}  // namespace edge0
