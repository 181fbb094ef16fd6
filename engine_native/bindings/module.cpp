#include <system_error>

#include "bindings/bindings.h"

namespace edge0::bindings {
namespace {

const char* class_name(Category category) {
  switch (category) {
    case Category::kInvalidArgument:
      return "InvalidArgumentError";
    case Category::kRuntimeEnded:
      return "RuntimeEndedError";
    case Category::kAssetInvalid:
      return "AssetInvalidError";
    case Category::kIncompatible:
      return "IncompatibleError";
    case Category::kBudgetExceeded:
      return "BudgetExceededError";
    case Category::kCapacityExceeded:
      return "CapacityExceededError";
    case Category::kBackendError:
      break;
  }
  return "BackendError";
}

void raise(Category category, const char* message) {
  py::set_error(py::module_::import("edge0.errors").attr(class_name(category)),
                lenient_text(message));
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error.category, error.what());
  } catch (const std::bad_alloc&) {
    raise(Category::kBudgetExceeded, "the system is out of memory");
  } catch (const std::system_error& error) {
    raise(Category::kBackendError, error.what());
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator(translate);
  bind_machine(module);
  bind_files(module);
  bind_graph(module);
  bind_model(module);
  bind_sampler(module);
}

}  // namespace edge0::bindings
