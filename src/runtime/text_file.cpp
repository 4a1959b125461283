#include "runtime/text_file.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return std::nullopt;
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  text.reserve(bytes.size());
  std::array<char, 65536> block{};
  char* input = const_cast<char*>(bytes.data());  // iconv only reads it.
  for (std::size_t left = bytes.size(); left != 0;) {
    char* output = block.data();
    std::size_t room = block.size();
    if (iconv(opened, &input, &left, &output, &room) == static_cast<std::size_t>(-1) && errno != E2BIG) {
      return std::nullopt;
    }
    text.append(block.data(), output);
  }
  return text;
}

std::optional<std::string> decoded(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || (bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0)) {
    return to_utf8(bytes, "UTF-16LE");
  }
  if (bytes.starts_with("\xfe\xff") || (bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0)) {
    return to_utf8(bytes, "UTF-16BE");
  }
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return bytes;
  if (auto text = to_utf8(bytes, "UTF-8")) return text;
  return to_utf8(bytes, "CP1252");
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

std::string read_text_file(const std::filesystem::path& path) {
  std::optional<std::string> text = decoded(read_file(path, largest_text_file));
  if (!text || text->find('\0') != std::string::npos) reject("{}: it is not a text file", path.string());
  std::size_t marks = 0;
  while (std::string_view(*text).substr(marks).starts_with("\xef\xbb\xbf")) marks += 3;
  text->erase(0, marks);
  unify_line_ends(*text);
  return *std::move(text);
}

}  // namespace strop::detail
