// Binds a struct as a Python class whose constructor fills each field by its name.
#pragma once

#include <tuple>

#include "bindings/bindings.h"

namespace edge0::bindings {

template <class Struct, class T, class Argument>
struct Field {
  Argument argument;
  T Struct::* member;
};

template <class Struct, class T>
Field<Struct, T, py::arg> field(const char* name, T Struct::* member) {
  return {py::arg(name).none(false), member};
}

// One that keeps the struct's own default if it is left out. For a tensor, that is None.
template <class Struct, class T>
Field<Struct, T, py::arg_v> optional(const char* name, T Struct::* member) {
  return {py::arg(name) = Struct{}.*member, member};
}

template <class Struct, class... Types, class... Arguments>
void bind_fields(py::module_& module, const char* name, Field<Struct, Types, Arguments>... fields) {
  const auto construct = [members = std::tuple(fields.member...)](Types... values) {
    Struct made{};
    std::apply([&](auto... member) { ((made.*member = std::move(values)), ...); }, members);
    return made;
  };
  py::class_<Struct>(module, name, py::is_final())
      .def(py::init(construct), py::kw_only(), fields.argument...);
}

}  // namespace edge0::bindings
