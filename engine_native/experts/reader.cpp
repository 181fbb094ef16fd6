#include "experts/reader.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace edge0 {
namespace {

constexpr auto kLongestSleep = std::chrono::milliseconds(5);

// A matrix lies at its offset within a block of the file, so that direct reads need no copy.
size_t room_for(const Tensor& stack) {
  return round_up(stack.matrix_bytes(), File::kBlock) + File::kBlock;
}

}  // namespace

size_t ExpertReader::buffer_bytes(const MlpWeights& stacks) {
  return room_for(*stacks.gate) + room_for(*stacks.up) + room_for(*stacks.down);
}

ExpertReader::ExpertReader(ExpertRead mode, ExpertRelay* relay) : policy_(mode), relay_(relay) {
  try {
    for (int i = 0; i < kThreads; ++i) threads_.emplace_back([this, i] { serve(i); });
  } catch (...) {
    stop();
    throw;
  }
}

ExpertReader::~ExpertReader() { stop(); }

void ExpertReader::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  queued_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ExpertReader::fill(Buffer& buffer, const MlpWeights& stacks, int expert) {
  {
    const std::lock_guard lock(mutex_);
    buffer.error_ = nullptr;
    std::byte* room = buffer.memory;
    for (const Tensor* stack : {stacks.gate.get(), stacks.up.get(), stacks.down.get()}) {
      const size_t size = stack->matrix_bytes(), offset = stack->matrix_offset(expert);
      queue_.push_back(
          {&buffer, stack->file.get(), offset, size, room + (relay_ ? 0 : offset % File::kBlock)});
      buffer.matrices_[buffer.pending_++] = queue_.back().to;
      room += room_for(*stack);
    }
  }
  queued_.notify_all();
}

bool ExpertReader::withdraw(Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  const auto is_for_buffer = [&](const Read& read) { return read.buffer == &buffer; };
  const size_t queued = std::count_if(queue_.begin(), queue_.end(), is_for_buffer);
  if (queued < buffer.matrices_.size()) return false;
  queue_.erase(std::remove_if(queue_.begin(), queue_.end(), is_for_buffer), queue_.end());
  buffer.pending_ = 0;
  return true;
}

void ExpertReader::await_fill(int64_t seen) {
  std::unique_lock lock(mutex_);
  finished_.wait_for(lock, kLongestSleep, [&] { return finished_fills_ > seen; });
}

void ExpertReader::carry_out(const Read& read, int thread) {
  std::byte* to = relay_ ? relay_->landing(thread) + read.offset % File::kBlock : read.to;
  policy_.read(*read.file, read.offset, read.size, to);
  if (relay_) relay_->upload(to, read.size, read.to);
}

void ExpertReader::serve(int thread) {
  std::unique_lock lock(mutex_);
  while (true) {
    queued_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const Read read = queue_.front();
    queue_.pop_front();
    lock.unlock();
    std::exception_ptr error;
    try {
      carry_out(read, thread);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error) read.buffer->error_ = std::move(error);
    if (--read.buffer->pending_ == 0) {
      ++finished_fills_;
      finished_.notify_one();
    }
  }
}

}  // namespace edge0
