#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "files/touch_watch.h"

namespace edge0 {

// A model file, held open. Renaming another file over it changes nothing, and once it is written
// to or cut, every read fails: what was read is always what the header described.
class File {
 public:
  // Direct reads want their offset, size and memory aligned to this.
  static constexpr size_t kBlock = 4096;

  explicit File(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  size_t size() const { return opened_.st_size; }

  // Differs between two files, and between two versions of one.
  std::string stamp() const;

  void read(size_t offset, size_t size, std::byte* to) const;
  // Reads around the page cache if the file system allows, else through it. `to` and `offset` are
  // equal modulo kBlock, and the rest of the blocks around `to` may be overwritten.
  void read_direct(size_t offset, size_t size, std::byte* to) const;
  // Whether reading this byte needs no storage. It is in the page cache afterwards.
  bool is_cached(size_t offset) const;
  // For a file that is read as long as its model is loaded. The system stops reading ahead, and
  // from now on the file may be touched. Call it before any other thread reads.
  void expect_random_reads() const;

 private:
  class Descriptor {
   public:
    Descriptor(const std::filesystem::path& path, int flags);
    Descriptor(const Descriptor&) = delete;
    ~Descriptor();
    const int number;
  };

  void require_unchanged() const;

  std::string name_;
  Descriptor direct_;
  Descriptor cached_;
  struct stat opened_{};
  bool allows_direct_ = false;
  mutable std::unique_ptr<TouchWatch> watch_;
};

}  // namespace edge0
