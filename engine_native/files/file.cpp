#include "files/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/arithmetic.h"
#include "base/error.h"

namespace edge0 {
namespace {

#ifdef __linux__
constexpr int kDirect = O_DIRECT;
constexpr int kOwnUsage = RUSAGE_THREAD;
#else
constexpr int kDirect = 0;
constexpr int kOwnUsage = RUSAGE_SELF;
#endif

// Reads at least `needed` of `size` bytes. Returns 0, or the error; ENODATA at the file's end.
int read_fully(int descriptor, size_t offset, size_t size, size_t needed, std::byte* to) {
  for (size_t done = 0; done < needed;) {
    const ssize_t count = pread(descriptor, to + done, size - done, offset + done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      return count == 0 ? ENODATA : errno;
    }
  }
  return 0;
}

long blocks_read_from_storage() {
  rusage usage{};
  getrusage(kOwnUsage, &usage);
  return usage.ru_inblock;
}

Error unreadable(const std::string& name, int error) {
  return Error(Category::kAssetInvalid, "cannot read ", name, ": ",
               std::generic_category().message(error));
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File::Descriptor::Descriptor(const std::filesystem::path& path, int flags)
    : number(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags)) {}

File::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

File::File(const std::filesystem::path& path)
    : name_(path.filename()), direct_(path, kDirect), cached_(path, 0) {
  if (cached_.number < 0 || fstat(cached_.number, &opened_) != 0) throw unreadable(name_, errno);
  require(S_ISREG(opened_.st_mode), Category::kAssetInvalid, name_, " is not a regular file");
  struct stat direct{};
  allows_direct_ = fstat(direct_.number, &direct) == 0 && direct.st_ino == opened_.st_ino;
}

std::string File::stamp() const {
  const auto [modified, changed] = change_times(opened_);
  std::ostringstream text;
  text << opened_.st_ino << ' ' << opened_.st_size << ' ' << modified.tv_sec << ' '
       << modified.tv_nsec << ' ' << changed.tv_sec << ' ' << changed.tv_nsec;
  return text.str();
}

void File::read(size_t offset, size_t size, std::byte* to) const {
  const int error = read_fully(cached_.number, offset, size, size, to);
  require_unchanged();
  if (error) throw unreadable(name_, error);
}

void File::read_direct(size_t offset, size_t size, std::byte* to) const {
  const size_t lead = offset % kBlock;
  if (allows_direct_ && read_fully(direct_.number, offset - lead, round_up(lead + size, kBlock),
                                   lead + size, to - lead) == 0) {
    return require_unchanged();
  }
  read(offset, size, to);
}

bool File::is_cached(size_t offset) const {
  const long before = blocks_read_from_storage();
  std::byte byte;
  read(offset, 1, &byte);
  return blocks_read_from_storage() == before;
}

void File::expect_random_reads() const {
#ifdef POSIX_FADV_RANDOM
  posix_fadvise(cached_.number, 0, 0, POSIX_FADV_RANDOM);
#endif
  if (watch_) return;
  auto watch = std::make_unique<TouchWatch>(cached_.number, change_times(opened_).first);
  require_unchanged();  // before the watch began
  watch_ = std::move(watch);
}

void File::require_unchanged() const {
  struct stat now{};
  const bool is_as_opened =
      fstat(cached_.number, &now) == 0 && change_times(now).first == change_times(opened_).first;
  require(now.st_size == opened_.st_size && (is_as_opened || (watch_ && watch_->is_intact())),
          Category::kAssetInvalid, name_, " has changed since it was opened; load the model again");
}

}  // namespace edge0
