#include <pybind11/stl/filesystem.h>

#include "bindings/bindings.h"
#include "files/gguf_file.h"
#include "files/quantize.h"
#include "files/strips.h"
#include "text/strings.h"

namespace edge0::bindings {
namespace {

template <class T>
py::object number(const void* items, size_t index) {
  return py::cast(static_cast<const T*>(items)[index]);
}

py::object number(gguf_type type, const void* items, size_t index) {
  switch (type) {
    case GGUF_TYPE_UINT8:
      return number<uint8_t>(items, index);
    case GGUF_TYPE_INT8:
      return number<int8_t>(items, index);
    case GGUF_TYPE_UINT16:
      return number<uint16_t>(items, index);
    case GGUF_TYPE_INT16:
      return number<int16_t>(items, index);
    case GGUF_TYPE_UINT32:
      return number<uint32_t>(items, index);
    case GGUF_TYPE_INT32:
      return number<int32_t>(items, index);
    case GGUF_TYPE_UINT64:
      return number<uint64_t>(items, index);
    case GGUF_TYPE_INT64:
      return number<int64_t>(items, index);
    case GGUF_TYPE_FLOAT32:
      return number<float>(items, index);
    case GGUF_TYPE_FLOAT64:
      return number<double>(items, index);
    case GGUF_TYPE_BOOL:
      return py::bool_(static_cast<const int8_t*>(items)[index] != 0);
    default:
      throw Error(Category::kAssetInvalid, "a metadata value has the unknown type ", type);
  }
}

py::object value(const GgufFile& file, const std::string& key) {
  const gguf_context* header = file.header();
  const int64_t id = gguf_find_key(header, key.c_str());
  if (id < 0) throw py::key_error(key);
  const gguf_type type = gguf_get_kv_type(header, id);
  if (type == GGUF_TYPE_STRING) return lenient_text(gguf_get_val_str(header, id));
  if (type != GGUF_TYPE_ARRAY) return number(type, gguf_get_val_data(header, id), 0);
  const gguf_type item_type = gguf_get_arr_type(header, id);
  py::list items(gguf_get_arr_n(header, id));
  for (size_t i = 0; i < items.size(); ++i) {
    items[i] = item_type == GGUF_TYPE_STRING ? lenient_text(gguf_get_arr_str(header, id, i))
                                             : number(item_type, gguf_get_arr_data(header, id), i);
  }
  return std::move(items);
}

// The same, but text stays in UTF-8, and a list of texts in one block.
py::object packed_value(const GgufFile& file, const std::string& key) {
  const gguf_context* header = file.header();
  const int64_t id = gguf_find_key(header, key.c_str());
  if (id < 0) throw py::key_error(key);
  const gguf_type type = gguf_get_kv_type(header, id);
  if (type == GGUF_TYPE_STRING) return py::bytes(gguf_get_val_str(header, id));
  if (type != GGUF_TYPE_ARRAY || gguf_get_arr_type(header, id) != GGUF_TYPE_STRING) {
    return value(file, key);
  }
  Strings texts;
  for (size_t i = 0; i < gguf_get_arr_n(header, id); ++i) {
    texts.push_back(gguf_get_arr_str(header, id, i));
  }
  return py::cast(std::move(texts));
}

py::list keys(const GgufFile& file) {
  py::list names;
  for (int64_t id = 0; id < gguf_get_n_kv(file.header()); ++id) {
    names.append(lenient_text(gguf_get_key(file.header(), id)));
  }
  return names;
}

py::bytes quantize_buffer(const py::buffer& buffer, size_t row_length, const std::string& type) {
  const Items<const float> values(buffer);
  std::vector<char> encoded;
  {
    const py::gil_scoped_release unlocked;
    encoded = quantize(values.data(), values.size(), row_length, type);
  }
  return {encoded.data(), encoded.size()};
}

}  // namespace

void bind_files(py::module_& module) {
  py::class_<Tensor, TensorRef>(module, "Tensor")
      .def_property_readonly("name",
                             [](const Tensor& self) { return lenient_text(self.name.c_str()); })
      .def_property_readonly("type", [](const Tensor& self) { return ggml_type_name(self.type); })
      .def_readonly("shape", &Tensor::shape)
      .def_readonly("size", &Tensor::size)
      .def_property_readonly("file_stamp", [](const Tensor& self) { return self.file->stamp(); })
      .def_property_readonly("fits_strips", fits_strips)
      .def("in_strips", in_strips)
      .def("halves", &Tensor::halves)
      .def("split", &Tensor::split, "rows"_a);
  py::class_<GgufFile>(module, "Gguf")
      .def(py::init([](const std::filesystem::path& path) {
             const py::gil_scoped_release unlocked;
             return GgufFile(path);
           }),
           "path"_a)
      .def("keys", keys)
      .def("value", value, "key"_a)
      .def("packed_value", packed_value, "key"_a)
      .def("tensors", &GgufFile::tensors);
  module.def("quantize", quantize_buffer, "values"_a, "row_length"_a, "type"_a);
}

}  // namespace edge0::bindings
