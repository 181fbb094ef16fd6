#pragma once

#include <ggml-cpp.h>

#include <filesystem>
#include <vector>

#include "files/tensor.h"

namespace edge0 {

// The header of a GGUF file, whose tensors are checked to lie inside the file.
class GgufFile {
 public:
  explicit GgufFile(const std::filesystem::path& path);

  const gguf_context* header() const { return header_.get(); }
  const std::vector<TensorRef>& tensors() const { return tensors_; }

 private:
  gguf_context_ptr header_;
  std::vector<TensorRef> tensors_;
};

}  // namespace edge0
