// Binds a struct as a Python class whose constructor fills each field by its name.
#pragma once

#include "bindings/bindings.h"

namespace edge0::bindings {

template <class Struct, class T>
struct Field {
  const char* name;
  T Struct::* member;
  bool nullable;
};

template <class Struct, class T>
Field<Struct, T> field(const char* name, T Struct::* member) {
  return {name, member, false};
}

// A tensor that None may stand for.
template <class Struct, class T>
Field<Struct, T> nullable(const char* name, T Struct::* member) {
  return {name, member, true};
}

template <class Struct, class... Types>
void bind_fields(py::module_& module, const char* name, Field<Struct, Types>... fields) {
  const auto construct = [=](Types... values) {
    Struct made{};
    ((made.*fields.member = std::move(values)), ...);
    return made;
  };
  py::class_<Struct>(module, name, py::is_final())
      .def(py::init(construct), py::kw_only(), py::arg(fields.name).none(fields.nullable)...);
}

}  // namespace edge0::bindings
