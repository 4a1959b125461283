// The one way in which a file is written.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

namespace strop::detail {

/// A file that no output may replace, under any of its names. It need not exist yet.
struct KeptFile {
  std::filesystem::path path;
  std::string_view role;  ///< Such as "an input".
};

/// Throws if `path` is one of the `kept` files.
void require_distinct(const std::filesystem::path& path, std::span<const KeptFile> kept);

/// Refuses what `write_file` would refuse or cannot write, so that long work is not done in vain.
void require_writable(const std::filesystem::path& path, std::span<const KeptFile> kept = {});

/// Replaces a file with the whole of `bytes`, or leaves it as it was. It follows symbolic links, keeps the file's mode,
/// and refuses a database or a `kept` file. A pipe, a device or a name such as /dev/stdout is written directly.
void write_file(const std::filesystem::path& path, std::string_view bytes, std::span<const KeptFile> kept = {});

/// Hands each piece of a file to the function that it is given.
using Contents = std::function<void(const std::function<void(std::string_view)>&)>;
void write_file_in_pieces(const std::filesystem::path& path, const Contents& contents,
                          std::span<const KeptFile> kept = {});

/// Whether this is an SQLite file, as every tuning database is.
bool is_database(const std::filesystem::path& path);

}  // namespace strop::detail
