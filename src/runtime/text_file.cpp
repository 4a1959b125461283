#include "runtime/text_file.hpp"

#include <iconv.h>
#include <magic.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

/// What cannot be decoded becomes NUL.
std::string to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) fail(ErrorCode::unsupported, "the system lacks {}", encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  const std::size_t unit = std::string_view(encoding).starts_with("UTF-16") ? 2 : 1;
  std::string text;
  text.reserve(bytes.size());
  std::array<char, 65536> block{};
  char* input = const_cast<char*>(bytes.data());  // iconv only reads it.
  for (std::size_t left = bytes.size(); left != 0;) {
    char* output = block.data();
    std::size_t room = block.size();
    const bool stuck = iconv(opened, &input, &left, &output, &room) == static_cast<std::size_t>(-1) && errno != E2BIG;
    text.append(block.data(), output);
    if (!stuck) continue;
    const std::size_t skipped = std::min(unit, left);
    input += skipped, left -= skipped;
    text += '\0';
  }
  return text;
}

/// As iconv names it. The detector needs eight times the memory of what it sees, so that is one MiB, from near the
/// first byte that is not ASCII: all three encodings agree on what comes before.
const char* encoding_of(std::string_view bytes) {
  const auto plain = std::ranges::find_if(bytes, [](unsigned char byte) { return byte >= 0x80; }) - bytes.begin();
  bytes.remove_prefix(std::max<std::ptrdiff_t>(plain - 16, 0));
  static const std::map<std::string_view, const char*> names{
      {"utf-16le", "UTF-16LE"}, {"utf-16be", "UTF-16BE"}, {"iso-8859-1", "CP1252"}, {"unknown-8bit", "CP1252"}};
  constexpr std::size_t seen = 1U << 20U;
  const std::unique_ptr<magic_set, void (*)(magic_t)> detector(
      magic_open(MAGIC_MIME_ENCODING | MAGIC_NO_CHECK_SOFT | (MAGIC_NO_CHECK_BUILTIN & ~MAGIC_NO_CHECK_ENCODING)),
      magic_close);
  magic_load(detector.get(), "/dev/null");
  magic_setparam(detector.get(), MAGIC_PARAM_ENCODING_MAX, &seen);
  const char* const name = magic_buffer(detector.get(), bytes.data(), std::min(bytes.size(), seen));
  if (name == nullptr) fail(ErrorCode::internal, "libmagic: {}", magic_error(detector.get()));
  return names.contains(name) ? names.at(name) : "UTF-8";
}

void unify_line_ends(std::string& text) {
  std::size_t kept = std::min(text.find('\r'), text.size());
  for (std::size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r') {
      text[kept++] = text[at];
    } else if (const auto rest = std::string_view(text).substr(at + 1);
               !rest.starts_with('\n') && !rest.starts_with("\r\n")) {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::size_t limit) {
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose);
  std::FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) reject("{}: {}", path.string(), std::strerror(errno));
  const auto require_within = [&](std::uintmax_t size) {
    if (size > limit) reject("{}: it is larger than the limit of {} MiB", path.string(), limit >> 20U);
  };
  std::string bytes;
  std::error_code no_size;
  if (const std::uintmax_t size = std::filesystem::file_size(path, no_size); !no_size) {
    require_within(size);
    bytes.reserve(size);
  }
  std::array<char, 65536> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file)) {
    require_within(bytes.append(block.data(), count).size());
  }
  if (std::ferror(file) != 0) reject("{}: {}", path.string(), std::strerror(errno));
  return bytes;
}

std::string decoded_text(std::string_view bytes, const std::filesystem::path& path, Nul nul) {
  std::string text = to_utf8(bytes, encoding_of(bytes));
  if (nul == Nul::refused && text.find('\0') != std::string::npos)
    reject("{}: it is not a text file in UTF-8, Windows-1252, or UTF-16 with a byte-order mark", path.string());
  std::size_t marks = 0;
  while (std::string_view(text).substr(marks).starts_with("\xef\xbb\xbf")) marks += 3;
  text.erase(0, marks);
  unify_line_ends(text);
  return text;
}

std::string read_text_file(const std::filesystem::path& path, Nul nul) {
  return decoded_text(read_file(path, largest_text_file), path, nul);
}

}  // namespace strop::detail
