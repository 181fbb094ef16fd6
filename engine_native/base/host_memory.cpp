#include "base/host_memory.h"

#include <sys/mman.h>

#include <utility>

#include "base/error.h"

namespace edge0 {

HostMemory::HostMemory(std::shared_ptr<Ledger> ledger, Purpose purpose, size_t size)
    : reservation_(std::move(ledger), purpose, size), size_(size) {
  if (size == 0) return;
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, Category::kBudgetExceeded, "the system refused ", size,
          " bytes; set a memory budget that this machine can hold");
  data_ = static_cast<std::byte*>(pages);
#ifdef MADV_HUGEPAGE
  // Huge pages fill faster. Session state is left out, as it comes in small blocks.
  if (purpose != Purpose::kSessionState) madvise(pages, size, MADV_HUGEPAGE);
#endif
}

HostMemory::~HostMemory() {
  if (data_) munmap(data_, size_);
}

}  // namespace edge0
