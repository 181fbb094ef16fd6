// Any bytes are a GGUF header whose tensors lie in the file, or are refused with an Error.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "base/error.h"
#include "files/gguf_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int file = memfd_create("model.gguf", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != ssize_t(size)) std::abort();
  try {
    const edge0::GgufFile gguf("/proc/self/fd/" + std::to_string(file));
    for (const auto& tensor : gguf.tensors()) {
      if (tensor->offset > size || tensor->size > size - tensor->offset) std::abort();
    }
  } catch (const edge0::Error&) {
  }
  return 0;
}
