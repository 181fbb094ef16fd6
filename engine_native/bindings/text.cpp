#include <algorithm>
#include <utility>

#include "bindings/bindings.h"
#include "text/tokenizer_json.h"

namespace edge0::bindings {
namespace {

using Unlocked = py::call_guard<py::gil_scoped_release>;

// Valid for as long as the string lives.
std::string_view utf8(py::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw py::error_already_set();
  return {bytes, static_cast<size_t>(size)};
}

Strings strings_of(const py::list& texts) {
  Strings strings;
  for (const py::handle text : texts) strings.push_back(utf8(text));
  return strings;
}

template <class Texts>
py::str text_at(const Texts& texts, size_t index) {
  if (index >= texts.size()) throw py::index_error();
  return lenient_text(texts[index]);
}

std::optional<uint32_t> find(const Pieces& pieces, std::string_view text) {
  const uint32_t token = pieces.find(text);
  return token == kAbsent ? std::nullopt : std::optional(token);
}

Bpe from_merges(std::shared_ptr<Pieces> pieces, const Strings& lines, const BpeOptions& options) {
  return {pieces, Merges::from_lines(*pieces, lines, options.continuing_subword_prefix), options};
}

Bpe from_scores(std::shared_ptr<Pieces> pieces, const std::vector<double>& scores,
                const std::vector<uint32_t>& reserved, const BpeOptions& options) {
  return {pieces, Merges::from_scores(*pieces, scores, reserved), options};
}

py::bytes encode(const Bpe& bpe, const py::sequence& words) {
  struct Item {
    std::string_view word;
    uint32_t token;  // kAbsent for a word
  };
  const py::tuple held(words);  // no other thread can take a word out of it
  std::vector<Item> items;
  items.reserve(held.size());
  for (const py::handle item : held) {
    const bool is_word = py::isinstance<py::str>(item);
    items.push_back(is_word ? Item{utf8(item), kAbsent} : Item{{}, item.cast<uint32_t>()});
  }
  std::vector<uint32_t> tokens;
  {
    const py::gil_scoped_release unlocked;
    for (const Item& item : items) {
      if (item.token == kAbsent) {
        bpe.encode(item.word, tokens);
      } else {
        tokens.push_back(item.token);
      }
    }
  }
  return {reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(uint32_t)};
}

py::list token_list(const py::buffer& buffer) {
  constexpr size_t kMostShared = 1 << 18;
  const Items<const uint32_t> tokens(buffer);
  // Where each remainder last was. A long text has a place for every token of a vocabulary.
  std::vector<uint32_t> latest(std::min(tokens.size(), kMostShared));
  py::list list(tokens.size());
  for (size_t at = 0; at < tokens.size(); ++at) {
    const uint32_t token = tokens.data()[at];
    const size_t earlier = std::exchange(latest[token % latest.size()], at);
    const bool repeats = earlier < at && tokens.data()[earlier] == token;
    list[at] = repeats ? py::object(list[earlier]) : py::cast(token);
  }
  return list;
}

}  // namespace

void bind_text(py::module_& module) {
  py::class_<Strings>(module, "Strings")
      .def(py::init(&strings_of), "texts"_a)
      .def("__len__", &Strings::size)
      .def("__getitem__", text_at<Strings>, "index"_a);
  py::class_<Pieces, std::shared_ptr<Pieces>>(module, "Pieces")
      .def(py::init<const Strings&, const std::vector<uint32_t>&>(), "texts"_a, "unused"_a)
      .def("__len__", &Pieces::size)
      .def("__getitem__", text_at<Pieces>, "token"_a)
      .def("find", find, "text"_a)
      .def_property_readonly("distinct", &Pieces::distinct);
  py::class_<BpeOptions>(module, "BpeOptions")
      .def(py::init<bool, bool, bool, bool, std::optional<std::string>, std::string, std::string>(),
           py::kw_only(), "byte_level"_a = false, "byte_fallback"_a = false, "fuse_unk"_a = false,
           "ignore_merges"_a = false, "unk_token"_a = py::none(),
           "continuing_subword_prefix"_a = "", "end_of_word_suffix"_a = "");
  py::class_<Bpe>(module, "Bpe")
      .def_static("from_merges", from_merges, "pieces"_a.none(false), "merges"_a, "options"_a,
                  Unlocked())
      .def_static("from_scores", from_scores, "pieces"_a.none(false), "scores"_a, "reserved"_a,
                  "options"_a, Unlocked())
      .def_property_readonly(
          "pieces", [](const Bpe& self) { return std::const_pointer_cast<Pieces>(self.pieces()); })
      .def_property_readonly("memory_bytes", &Bpe::memory_bytes)
      .def("encode", encode, "words"_a);
  py::class_<TokenizerJson>(module, "TokenizerJson")
      .def(py::init([](const py::bytes& text) {
             const std::string_view view(text);
             const py::gil_scoped_release unlocked;
             return TokenizerJson(view);
           }),
           "text"_a, py::keep_alive<1, 2>())
      .def("outline", [](const TokenizerJson& self) { return lenient_text(self.outline()); })
      .def("bpe", &TokenizerJson::bpe, "options"_a, Unlocked());
  module.def("token_list", token_list, "tokens"_a);
}

}  // namespace edge0::bindings
