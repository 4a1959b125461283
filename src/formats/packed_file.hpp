// Files that may be gzipped.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "runtime/text_file.hpp"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib names it.

namespace strop::formats {

/// A regular file's bytes, unpacked if need be, 64 KiB at a time.
class PackedFile {
 public:
  explicit PackedFile(const std::filesystem::path& path);

  /// It is empty at the end, and lasts until the next.
  std::string_view next();

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string block_ = std::string(std::size_t{1} << 16U, '\0');
};

/// The first few bytes of a regular file; empty for any other.
std::string first_bytes(const std::filesystem::path& path);

/// A text file, unpacked if need be. Of a gzipped one that is cut short, what there is.
std::string read_packed_text(const std::filesystem::path& path, detail::Nul nul = detail::Nul::refused);

/// As `detail::write_file`, but a name that ends in `.gz` gzips it.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace strop::formats
