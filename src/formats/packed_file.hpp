// Files that may be gzipped.
#pragma once

#include <filesystem>
#include <string>

namespace strop::formats {

/// The first few bytes of a regular file; empty for any other.
std::string first_bytes(const std::filesystem::path& path);

/// A text file, unpacked if need be. Of a gzipped one that is cut short, what there is.
std::string read_packed_text(const std::filesystem::path& path);

/// As `detail::write_file`, but a name that ends in `.gz` gzips it.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace strop::formats
