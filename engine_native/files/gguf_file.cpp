#include "files/gguf_file.h"

#include <algorithm>
#include <cstring>

#include "base/devices.h"
#include "base/error.h"

namespace edge0 {
namespace {

// GGML allocates for an array before it reads it, so these bound what a damaged count can take.
// The largest real headers have half these bytes, and a quarter of these strings in one array.
constexpr size_t kHeaderLimit = 64 << 20;
constexpr uint64_t kStringLimit = 1 << 20;

// Serves GGML's many small reads from a window on the file.
class HeaderReader {
 public:
  static constexpr size_t kWindow = 1 << 18;

  explicit HeaderReader(const File& file) : file_(file) {}

  static size_t read(void* reader, void* to, uint64_t offset, size_t size) {
    try {
      return static_cast<HeaderReader*>(reader)->copy(to, offset, size);
    } catch (const Error&) {
      return 0;
    }
  }

 private:
  size_t copy(void* to, size_t offset, size_t size) {
    if (offset > file_.size() || size > file_.size() - offset) return 0;
    if (offset < start_ || offset + size > start_ + window_.size()) {
      start_ = offset;
      window_.resize(std::min(kWindow, file_.size() - offset));
      file_.read(start_, window_.size(), window_.data());
    }
    std::memcpy(to, window_.data() + (offset - start_), size);
    return is_huge_string_count(to, size) ? 0 : size;
  }

  // An array of strings begins with three reads: its type, its items' type, and their count.
  bool is_huge_string_count(const void* bytes, size_t size) {
    uint64_t number = 0;
    std::memcpy(&number, bytes, std::min(size, sizeof number));
    const bool is_count =
        last_numbers_ == std::pair<uint64_t, uint64_t>(GGUF_TYPE_ARRAY, GGUF_TYPE_STRING);
    last_numbers_ = {last_numbers_.second, size == sizeof(int32_t) ? number : 0};
    return is_count && size == sizeof number && number > kStringLimit;
  }

  const File& file_;
  size_t start_ = 0;
  std::vector<std::byte> window_;
  std::pair<uint64_t, uint64_t> last_numbers_;
};

gguf_context_ptr read_header(const File& file) {
  const GgmlErrors errors;
  HeaderReader reader(file);
  gguf_context_ptr header(gguf_init_from_callback(HeaderReader::read, &reader, reader.kWindow,
                                                  std::min(file.size(), kHeaderLimit),
                                                  {/*no_alloc=*/true, /*ctx=*/nullptr}));
  const std::string reason = errors.first();
  require(header != nullptr, Category::kAssetInvalid, file.name(), " is not a valid GGUF file",
          reason.empty() ? "" : ": ", reason);
  return header;
}

}  // namespace

GgufFile::GgufFile(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(path);
  header_ = read_header(*file);
  for (int64_t i = 0; i < gguf_get_n_tensors(header()); ++i) {
    const int64_t* extents = gguf_get_tensor_ne(header(), i);
    Tensor tensor{gguf_get_tensor_name(header(), i),
                  gguf_get_tensor_type(header(), i),
                  {extents, extents + GGML_MAX_DIMS},
                  file,
                  gguf_get_data_offset(header()) + gguf_get_tensor_offset(header(), i),
                  gguf_get_tensor_size(header(), i)};
    while (tensor.shape.size() > 1 && tensor.shape.back() == 1) tensor.shape.pop_back();
    require(tensor.offset <= file->size() && tensor.size <= file->size() - tensor.offset,
            Category::kAssetInvalid, file->name(), " is cut short at ", file->size(),
            " bytes, before the end of tensor ", tensor.name, "; fetch it again");
    tensors_.push_back(std::make_shared<Tensor>(std::move(tensor)));
  }
}

}  // namespace edge0
