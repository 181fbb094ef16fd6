#include "base/devices.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"

namespace edge0 {
namespace {

namespace fs = std::filesystem;

thread_local std::string first_ggml_error;

void keep_first_error(ggml_log_level level, const char* text, void*) {
  if (level == GGML_LOG_LEVEL_ERROR && first_ggml_error.empty()) first_ggml_error = text;
}

struct Module {
  void* library = nullptr;
  int score = 0;  // how well it suits this machine; 0: it cannot run here
};

Module open_module(const fs::path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) return {};
  const auto score = reinterpret_cast<int (*)()>(dlsym(library, "ggml_backend_score"));
  return {library, score ? score() : 1};
}

std::set<fs::path> module_paths() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&ggml_version), &info);
  std::set<fs::path> paths;
  for (const auto& entry : fs::directory_iterator(fs::absolute(info.dli_fname).parent_path())) {
    const std::string name = entry.path().filename();
    if (name.find("libggml-") == 0 && name.find("libggml-base") != 0) paths.insert(entry.path());
  }
  return paths;
}

struct Registry {
  Module cpu;
  std::vector<Device> devices;

  Registry() {
    const GgmlErrors quiet;
    std::vector<Module> others;
    for (const fs::path& path : module_paths()) {
      const Module module = open_module(path);
      if (path.filename().string().find("libggml-cpu") == 0) {
        if (module.score > cpu.score) cpu = module;
      } else if (module.score > 0) {
        others.push_back(module);
      }
    }
    require(cpu.score > 0, Category::kBackendError,
            "GGML's CPU module is missing; reinstall edge0");
    add_devices(cpu);
    for (const Module& module : others) add_devices(module);
  }

  void add_devices(const Module& module) {
    const auto init =
        reinterpret_cast<ggml_backend_reg_t (*)()>(dlsym(module.library, "ggml_backend_init"));
    ggml_backend_reg_t backend = init ? init() : nullptr;
    if (!backend) return;
    std::string name = ggml_backend_reg_name(backend);
    std::transform(name.begin(), name.end(), name.begin(), ::tolower);
    for (size_t i = 0; i < ggml_backend_reg_dev_count(backend); ++i) {
      ggml_backend_dev_t device = ggml_backend_reg_dev_get(backend, i);
      const bool dedicated = ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_GPU;
      devices.push_back({ggml_backend_dev_name(device), name, ggml_backend_dev_description(device),
                         dedicated, device});
    }
  }
};

const Registry& registry() {
  static const Registry loaded;
  return loaded;
}

}  // namespace

const std::vector<Device>& devices() { return registry().devices; }

const Device& cpu_device() { return devices().front(); }

const Device& find_device(const std::string& name) {
  for (const Device& device : devices()) {
    if (device.name == name) return device;
  }
  throw Error(Category::kInvalidArgument, "there is no device '", name, "'");
}

void* ggml_cpu_symbol(const char* name) { return dlsym(registry().cpu.library, name); }

const ggml_type_traits_cpu& ggml_cpu_traits(ggml_type type) {
  static const auto lookup = reinterpret_cast<decltype(&ggml_get_type_traits_cpu)>(
      ggml_cpu_symbol("ggml_get_type_traits_cpu"));
  return *lookup(type);
}

GgmlErrors::GgmlErrors() {
  [[maybe_unused]] static const bool installed = (ggml_log_set(keep_first_error, nullptr), true);
  first_ggml_error.clear();
}

// GGML writes "function: message\n".
std::string GgmlErrors::first() const {
  const std::string line = first_ggml_error.substr(0, first_ggml_error.find('\n'));
  const size_t colon = line.find(": ");
  return line.substr(colon == std::string::npos ? 0 : colon + 2, 200);
}

}  // namespace edge0
