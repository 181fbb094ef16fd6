#include "base/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"

namespace edge0 {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr int kUsable = PROT_READ | PROT_WRITE;

size_t in_whole_pages(size_t size) { return round_up(size, static_cast<size_t>(getpagesize())); }

void require_granted(bool granted, size_t size) {
  require(granted, Category::kBudgetExceeded, "the system refused ", size,
          " bytes; set a memory budget that this machine can hold");
}

std::byte* map(size_t size, int access) {
  void* pages = mmap(nullptr, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require_granted(pages != MAP_FAILED, size);
  return static_cast<std::byte*>(pages);
}

// Huge pages fill faster, and spare attention a walk of the page tables for each span. The block
// starts on one, so that none is shared with a neighbour and outlives the block.
std::byte* map_huge(size_t size, int access) {
  std::byte* const roomy = map(size + kHugePage, access);
  const size_t lead = -reinterpret_cast<uintptr_t>(roomy) % kHugePage;
  if (lead > 0) munmap(roomy, lead);
  munmap(roomy + lead + size, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(roomy + lead, size, MADV_HUGEPAGE);
#endif
  return roomy + lead;
}

std::byte* map_any(size_t size, int access) {
  if (size == 0) return nullptr;
  return size < kHugePage ? map(size, access) : map_huge(size, access);
}

}  // namespace

Mapping::Mapping(size_t size)
    : size_(in_whole_pages(size)), most_(size_), data_(map_any(most_, kUsable)) {}

// What lies beyond the size is closed, so that no huge page reaches into it.
Mapping::Mapping(Growing growing)
    : size_(0), most_(in_whole_pages(growing.most)), data_(map_any(most_, PROT_NONE)) {}

Mapping::~Mapping() {
  if (data_) munmap(data_, most_);
}

void Mapping::resize(size_t size) {
  size = in_whole_pages(size);
  if (size > size_) {
    require_granted(mprotect(data_ + size_, size - size_, kUsable) == 0, size - size_);
  } else if (size < size_) {
    mprotect(data_ + size, size_ - size, PROT_NONE);
    madvise(data_ + size, size_ - size, MADV_DONTNEED);
  }
  size_ = size;
}

}  // namespace edge0
