#include "base/devices.h"
#include "base/machine_limits.h"
#include "bindings/bindings.h"
#include "kernels/kernels.h"

namespace edge0::bindings {
namespace {

Purpose purpose_named(const std::string& name) {
  for (size_t i = 0; i < kPurposeNames.size(); ++i) {
    if (name == kPurposeNames[i]) return static_cast<Purpose>(i);
  }
  throw Error(Category::kInvalidArgument, "there is no memory purpose '", name, "'");
}

void bind_ledger(py::module_& module) {
  py::class_<DeviceUsage>(module, "DeviceUsage")
      .def_readonly("device", &DeviceUsage::device)
      .def_readonly("dedicated", &DeviceUsage::dedicated)
      .def_readonly("current_bytes", &DeviceUsage::current_bytes)
      .def_readonly("peak_bytes", &DeviceUsage::peak_bytes);
  py::class_<LedgerSnapshot>(module, "LedgerSnapshot")
      .def_readonly("limit_bytes", &LedgerSnapshot::limit_bytes)
      .def_readonly("current_bytes", &LedgerSnapshot::current_bytes)
      .def_readonly("peak_bytes", &LedgerSnapshot::peak_bytes)
      .def_readonly("by_device", &LedgerSnapshot::by_device)
      .def_property_readonly("by_purpose",
                             [](const LedgerSnapshot& self) { return by_name(self.by_purpose); });
  py::class_<Reservation>(module, "Reservation").def("release", &Reservation::release);
  py::class_<Ledger, std::shared_ptr<Ledger>>(module, "Ledger")
      .def(py::init<size_t>(), "limit_bytes"_a)
      .def_property_readonly("current_bytes", &Ledger::current_bytes)
      .def_property_readonly("free_bytes", &Ledger::free_bytes)
      .def_property_readonly("has_borrowers", &Ledger::has_borrowers)
      .def("snapshot", &Ledger::snapshot)
      .def(
          "reserve",
          [](std::shared_ptr<Ledger> self, const std::string& purpose, size_t size) {
            return Reservation(std::move(self), purpose_named(purpose), size);
          },
          "purpose"_a, "size"_a);
}

}  // namespace

void bind_machine(py::module_& module) {
  module.attr("GGML_VERSION") = ggml_version();
  module.attr("SOURCE_COMMIT") = source_commit();
  py::class_<Device>(module, "Device")
      .def_readonly("name", &Device::name)
      .def_readonly("backend", &Device::backend)
      .def_readonly("description", &Device::description)
      .def_readonly("dedicated", &Device::dedicated)
      .def("memory", [](const Device& self) {
        std::pair<size_t, size_t> free_and_total;
        ggml_backend_dev_memory(self.handle, &free_and_total.first, &free_and_total.second);
        return free_and_total;
      });
  module.def("devices", devices);
  module.def("cpu_kernels", [] { return kernels::best().name; });
  module.def(
      "measure_limits",
      [](int threads) {
        const MachineLimits limits = measure_limits(threads);
        return std::pair(limits.bytes_read_per_second, limits.byte_products_per_second);
      },
      "threads"_a, py::call_guard<py::gil_scoped_release>());
  bind_ledger(module);
}

}  // namespace edge0::bindings
