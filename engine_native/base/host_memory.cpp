#include "base/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace edge0 {
namespace {

constexpr size_t kHugePage = 2 << 20;

std::byte* map(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, Category::kBudgetExceeded, "the system refused ", size,
          " bytes; set a memory budget that this machine can hold");
  return static_cast<std::byte*>(pages);
}

// Huge pages fill faster, and spare attention a walk of the page tables for each span. The block
// starts on one, so that none is shared with a neighbour and outlives the block.
std::byte* map_huge(size_t size) {
  const size_t whole = round_up(size, static_cast<size_t>(getpagesize()));
  std::byte* const roomy = map(whole + kHugePage);
  const size_t lead = -reinterpret_cast<uintptr_t>(roomy) % kHugePage;
  if (lead > 0) munmap(roomy, lead);
  munmap(roomy + lead + whole, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(roomy + lead, whole, MADV_HUGEPAGE);
#endif
  return roomy + lead;
}

}  // namespace

HostMemory::HostMemory(std::shared_ptr<Ledger> ledger, Purpose purpose, size_t size)
    : reservation_(std::move(ledger), purpose, size), size_(size) {
  if (size > 0) data_ = size < kHugePage ? map(size) : map_huge(size);
}

HostMemory::~HostMemory() {
  if (data_) munmap(data_, size_);
}

}  // namespace edge0
