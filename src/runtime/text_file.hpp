#pragma once

#include <filesystem>
#include <string>

namespace strop::detail {

inline constexpr std::size_t largest_text_file = std::size_t{256} << 20U;

/// The bytes of a file, or of standard input for `-`. Refuses more than `limit` of them.
std::string read_file(const std::filesystem::path& path, std::size_t limit);

/// What becomes of a NUL, and of a byte that stands for no character, which counts as one.
enum class Nul : char { refused, kept };

/// A file's text as UTF-8 with `\n` line ends, whether it was saved as UTF-8, Windows-1252, or UTF-16 with its
/// byte-order mark.
std::string read_text_file(const std::filesystem::path& path, Nul nul = Nul::refused);
/// The same, of bytes that have been read from `path`.
std::string decoded_text(std::string_view bytes, const std::filesystem::path& path, Nul nul);

}  // namespace strop::detail
