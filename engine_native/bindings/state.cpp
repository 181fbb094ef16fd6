#include "bindings/bindings.h"
#include "state/sequence.h"

namespace edge0::bindings {
namespace {

using Tokens = Items<const int32_t>;

template <class First>
int shared_prefix(const First& a, const Tokens& b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

Address part_of(Page& page, size_t offset, size_t size) {
  require(offset <= page.size() && size <= page.size() - offset, Category::kInvalidArgument,
          "the page has only ", page.size(), " bytes");
  return page.address() + offset;
}

void read_page(Page& page, size_t offset, const py::buffer& buffer) {
  const Items<std::byte> to(buffer);
  const Address from = part_of(page, offset, to.size());
  const py::gil_scoped_release unlocked;
  from.read(to.data(), to.size());
}

void write_page(Page& page, size_t offset, const py::buffer& buffer) {
  const Items<const std::byte> from(buffer);
  const Address to = part_of(page, offset, from.size());
  const py::gil_scoped_release unlocked;
  to.write(from.data(), from.size());
}

py::bytes token_bytes(const Sequence& sequence) {
  const std::vector<int32_t>& tokens = sequence.tokens();
  return {reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(int32_t)};
}

}  // namespace

void bind_state(py::module_& module) {
  module.attr("PAGE_POSITIONS") = kPagePositions;
  module.def(
      "shared_prefix",
      [](const py::buffer& a, const py::buffer& b) { return shared_prefix(Tokens(a), Tokens(b)); },
      "a"_a, "b"_a);
  py::class_<Page, PageRef>(module, "Page")
      .def_property_readonly("size", &Page::size)
      .def("read", read_page, "offset"_a, "buffer"_a)
      .def("write", write_page, "offset"_a, "buffer"_a);
  py::class_<Sequence::Need>(module, "Need")
      .def_readonly("kind", &Sequence::Need::kind)
      .def_readonly("end", &Sequence::Need::end);
  py::class_<Sequence, SequenceRef>(module, "Sequence")
      .def_property_readonly("position", &Sequence::position)
      .def_property_readonly("adapter", &Sequence::adapter)
      .def("token_bytes", token_bytes)
      .def(
          "shared_prefix",
          [](const Sequence& self, const py::buffer& tokens) {
            return shared_prefix(self.tokens(), Tokens(tokens));
          },
          "tokens"_a)
      .def(
          "page",
          [](const Sequence& self, Sequence::Need need) {
            return self.page(need.kind, need.index);
          },
          "need"_a)
      .def("reachable", &Sequence::reachable, "position"_a)
      .def("rewind", &Sequence::rewind, "position"_a)
      .def("checkpoint", &Sequence::checkpoint, "lasting"_a = false)
      .def("reserve", &Sequence::reserve, "rows"_a);
  module.def("bytes_held", bytes_held, "sequences"_a);
}

}  // namespace edge0::bindings
