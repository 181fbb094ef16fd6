// The Python module, in parts. The stubs in `service/edge0/native/` document it.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "base/error.h"
#include "base/ledger.h"

namespace edge0::bindings {

namespace py = pybind11;
using namespace pybind11::literals;

void bind_machine(py::module_& module);
void bind_files(py::module_& module);
void bind_graph(py::module_& module);
void bind_model(py::module_& module);
void bind_sampler(py::module_& module);
void bind_state(py::module_& module);
void bind_text(py::module_& module);

// The exception of `edge0.errors` that stands for one of the core.
py::object python_error(std::exception_ptr thrown);

const char* source_commit();

// Text from a file may be anything.
inline py::str lenient_text(std::string_view text) {
  return py::reinterpret_steal<py::str>(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
}

inline py::dict by_name(const BytesByPurpose& bytes) {
  py::dict named;
  for (size_t i = 0; i < bytes.size(); ++i) named[kPurposeNames[i]] = bytes[i];
  return named;
}

// A contiguous Python buffer, seen as an array of T.
template <class T>
class Items {
 public:
  explicit Items(const py::buffer& source) {
    const int access = std::is_const_v<T> ? 0 : PyBUF_WRITABLE;
    if (PyObject_GetBuffer(source.ptr(), &view_, PyBUF_C_CONTIGUOUS | access) != 0) {
      throw py::error_already_set();
    }
  }
  Items(const Items&) = delete;
  ~Items() { PyBuffer_Release(&view_); }

  T* data() const { return static_cast<T*>(view_.buf); }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  size_t size() const { return view_.len / sizeof(T); }

 private:
  Py_buffer view_;
};

}  // namespace edge0::bindings
