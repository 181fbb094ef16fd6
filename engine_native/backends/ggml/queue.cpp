#include "backends/ggml/queue.h"

#include <algorithm>

#include "base/error.h"

namespace edge0::ggml {
namespace {

// CUDA's context, kernels, captured graphs and cuBLAS, a little above what an H100 takes.
constexpr size_t kGpuRuntimeBytes = 768 << 20;
constexpr size_t kThreadBytes = 1 << 20;

}  // namespace

// The pool for converted copies of operands never holds more than the operands themselves.
size_t Queue::own_bytes(const ModelOptions& options, size_t operation_bytes) {
  const bool is_cpu = &find_device(options.device) == &cpu_device();
  return operation_bytes + (is_cpu ? options.most_threads() * kThreadBytes : kGpuRuntimeBytes);
}

Queue::Queue(std::shared_ptr<Ledger> ledger, const ModelOptions& options, size_t own_bytes)
    : device_(find_device(options.device)),
      reservation_(std::move(ledger), Purpose::kWorkspace, own_bytes, device_),
      handle_(ggml_backend_dev_init(device_.handle, nullptr)),
      set_threads_(reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
          ggml_backend_dev_backend_reg(device_.handle), "ggml_backend_set_n_threads"))) {
  require(handle_ != nullptr, Category::kBackendError, device_.name, " could not be started");
}

void Queue::use_threads(int threads) {
  if (set_threads_) set_threads_(handle(), std::min(threads, GGML_MAX_N_THREADS));
}

void Queue::start(ggml_cgraph* graph) {
  const ggml_status status = ggml_backend_graph_compute_async(handle(), graph);
  require(status == GGML_STATUS_SUCCESS, Category::kBackendError, device_.name,
          " failed: ", ggml_status_to_string(status));
}

}  // namespace edge0::ggml
