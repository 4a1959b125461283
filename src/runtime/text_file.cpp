#include "runtime/text_file.hpp"

#include <iconv.h>

#include <array>
#include <cstring>
#include <memory>
#include <optional>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return std::nullopt;
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  std::array<char, 65536> block{};
  char* input = bytes.data();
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

std::optional<std::string> decoded(const std::string& bytes) {
  if (bytes.starts_with("\xff\xfe") || (bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0)) {
    return to_utf8(bytes, "UTF-16LE");
  }
  if (bytes.starts_with("\xfe\xff") || (bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0)) {
    return to_utf8(bytes, "UTF-16BE");
  }
  if (auto text = to_utf8(bytes, "UTF-8")) return text;
  return to_utf8(bytes, "CP1252");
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
  std::error_code no_size;
  if (const std::uintmax_t size = std::filesystem::file_size(path, no_size); !no_size) require_within(size);

  std::string bytes;
  std::array<char, 65536> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file)) {
    require_within(bytes.append(block.data(), count).size());
  }
  if (std::ferror(file) != 0) reject("{}: {}", path.string(), std::strerror(errno));
  return bytes;
}

std::string read_text_file(const std::filesystem::path& path) {
  const std::optional<std::string> text = decoded(read_file(path, largest_text_file));
  if (!text || text->find('\0') != std::string::npos) reject("{}: it is not a text file", path.string());
  std::string_view rest = *text;
  while (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  std::string lines;
  lines.reserve(rest.size());
  for (std::size_t at = 0; at < rest.size(); ++at) {
    if (rest[at] != '\r') {
      lines += rest[at];
    } else if (!rest.substr(at + 1).starts_with('\n') && !rest.substr(at + 1).starts_with("\r\n")) {
      lines += '\n';
    }
  }
  return lines;
}

}  // namespace strop::detail
