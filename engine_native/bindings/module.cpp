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

py::object error_of(Category category, const char* message) {
  return py::module_::import("edge0.errors").attr(class_name(category))(lenient_text(message));
}

void translate(std::exception_ptr thrown) {
  const py::object error = python_error(thrown);
  py::set_error(py::type::of(error), error);
}

}  // namespace

py::object python_error(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return error_of(error.category, error.what());
  } catch (const std::bad_alloc&) {
    return error_of(Category::kBudgetExceeded, "the system is out of memory");
  } catch (const std::system_error& error) {
    return error_of(Category::kBackendError, error.what());
  }
}

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator(translate);
  bind_machine(module);
  bind_text(module);
  bind_files(module);
  bind_graph(module);
  bind_state(module);
  bind_sampler(module);
  bind_model(module);
}

}  // namespace edge0::bindings
