// GGML's backend modules and their devices. The modules are loaded on first use, from the folder
// of the GGML library itself and nowhere else.
#pragma once

#include <ggml-backend.h>
#include <ggml-cpu.h>

#include <string>
#include <vector>

namespace edge0 {

struct Device {
  std::string name;
  std::string backend;
  std::string description;
  bool dedicated;
  ggml_backend_dev_t handle;
};

const std::vector<Device>& devices();
const Device& cpu_device();
const Device& find_device(const std::string& name);

// A function that the loaded CPU module exports.
void* ggml_cpu_symbol(const char* name);
const ggml_type_traits_cpu& ggml_cpu_traits(ggml_type type);

// Keeps GGML off stderr, and collects what it reports on this thread for our own messages.
class GgmlErrors {
 public:
  GgmlErrors();
  // The first error since construction.
  std::string first() const;
};

}  // namespace edge0
