#include "runtime/text_file.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

struct Decoded {
  std::string text;
  bool damaged = false;  ///< What could not be decoded has become NUL.
};

Decoded to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) fail(ErrorCode::unsupported, "the system lacks {}", encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  const std::size_t unit = std::string_view(encoding).starts_with("UTF-16") ? 2 : 1;
  Decoded result;
  result.text.reserve(bytes.size());
  std::array<char, 65536> block{};
  char* input = const_cast<char*>(bytes.data());  // iconv only reads it.
  for (std::size_t left = bytes.size(); left != 0;) {
    char* output = block.data();
    std::size_t room = block.size();
    const bool stuck = iconv(opened, &input, &left, &output, &room) == static_cast<std::size_t>(-1) && errno != E2BIG;
    result.text.append(block.data(), output);
    if (!stuck) continue;
    const std::size_t skipped = std::min(unit, left);
    input += skipped, left -= skipped, result.damaged = true;
    result.text += '\0';
  }
  return result;
}

Decoded decoded(std::string bytes) {
  const auto alternates = [&](std::size_t zero) {
    return bytes.size() > 3 && bytes[zero] == 0 && bytes[zero + 2] == 0 && bytes[1 - zero] != 0;
  };
  if (bytes.starts_with("\xff\xfe") || alternates(1)) return to_utf8(bytes, "UTF-16LE");
  if (bytes.starts_with("\xfe\xff") || alternates(0)) return to_utf8(bytes, "UTF-16BE");
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return {std::move(bytes)};
  Decoded text = to_utf8(bytes, "UTF-8");
  return text.damaged ? to_utf8(bytes, "CP1252") : std::move(text);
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

std::string decoded_text(std::string bytes, const std::filesystem::path& path, Nul nul) {
  std::string text = decoded(std::move(bytes)).text;
  if (nul == Nul::refused && text.find('\0') != std::string::npos) reject("{}: it is not a text file", path.string());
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
