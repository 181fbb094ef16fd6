#include "backends/cpu/dense_stream.h"

namespace edge0::cpu {

size_t DenseStream::bytes(const Placement& placement) {
  size_t largest = 0;
  for (const Placement::Streamed& part : placement.streamed) {
    largest = std::max(largest, WeightReader::buffer_bytes(part.matrices));
  }
  return kBuffers * largest;
}

DenseStream::DenseStream(std::shared_ptr<Ledger> ledger, const Placement& placement,
                         ExpertRead mode, Weights& weights)
    : parts_(placement.streamed),
      memory_(std::move(ledger), Purpose::kStaging, bytes(placement)),
      reader_(mode) {
  for (int i = 0; i < kBuffers; ++i) {
    buffers_[i].memory = memory_.data() + i * bytes(placement) / kBuffers;
  }
  for (int part = 0; part < static_cast<int>(parts_.size()); ++part) {
    const auto& [operation, matrices] = parts_[part];
    part_of_[operation] = part;
    const std::vector<std::byte*> places = reader_.places(buffer_of(part), matrices, 0);
    for (size_t i = 0; i < matrices.size(); ++i) {
      matrices[i]->file->expect_random_reads();
      weights.expect(matrices[i], places[i]);
    }
  }
  for (int part = 0; part < kBuffers; ++part) ask_for(part, nullptr);
  for (Buffer& buffer : buffers_) await(buffer, nullptr);
}

void DenseStream::before(int operation, const Step& step) {
  const auto found = part_of_.find(operation);
  if (found == part_of_.end()) return;
  const int part = found->second;
  Buffer& buffer = buffer_of(part);
  ask_for(part, &step);  // only an abandoned step leaves this to do
  await(buffer, &step);
  if (!buffer.error()) return;
  buffer.part = kNone;
  std::rethrow_exception(buffer.error());
}

void DenseStream::after(int operation) {
  const auto found = part_of_.find(operation);
  if (found == part_of_.end()) return;
  const size_t next = found->second + kBuffers;
  ask_for(next < parts_.size() ? next : next % kBuffers, nullptr);
}

void DenseStream::ask_for(int part, const Step* step) {
  Buffer& buffer = buffer_of(part);
  if (buffer.part == part) return;
  await(buffer, step);
  reader_.fill(buffer, parts_[part].matrices, 0);
  buffer.part = part;
}

void DenseStream::await(Buffer& buffer, const Step* step) {
  while (true) {
    const int64_t seen = reader_.finished_fills();
    if (!buffer.is_filling()) return;
    if (step && step->cancelled()) throw StepCancelled{};
    reader_.await_fill(seen);
  }
}

}  // namespace edge0::cpu
