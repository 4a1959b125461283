#include "formats/packed_file.hpp"

#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cstring>
#include <fstream>

#include "problem/fail.hpp"
#include "runtime/text_file.hpp"

namespace strop::formats {
namespace {

using detail::reject;

namespace fs = std::filesystem;

constexpr std::size_t largest_unpacked = std::size_t{1} << 30U;

using Gzip = std::unique_ptr<gzFile_s, int (*)(gzFile)>;

/// Gives `take` the unpacked text, block by block.
template <class Take>
void for_each_block(const fs::path& path, Take take) {
  const Gzip file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) reject("{}: {}", path.string(), std::strerror(errno));
  std::array<char, 65536> block{};
  std::size_t size = 0;
  for (int count = 0; (count = gzread(file.get(), block.data(), block.size())) > 0;) {
    size += count;
    if (size > largest_unpacked) {
      reject("{}: it unpacks to more than the limit of {} MiB", path.string(), largest_unpacked >> 20U);
    }
    take(std::string_view(block.data(), count));
  }
  int status = Z_OK;
  const char* message = gzerror(file.get(), &status);
  if (status != Z_OK && status != Z_BUF_ERROR) reject("{}", message);
}

/// Only unpacking tells a file's size. A first pass that keeps nothing finds it, so a refusal costs no memory.
std::string inflate_file(const fs::path& path) {
  std::size_t size = 0;
  for_each_block(path, [&](std::string_view block) { size += block.size(); });
  std::string text;
  text.reserve(size);
  for_each_block(path, [&](std::string_view block) { text += block; });
  return text;
}

}  // namespace

std::string first_bytes(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return {};
  std::string bytes(16, '\0');
  bytes.resize(std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

std::string read_packed_text(const fs::path& path) {
  return first_bytes(path).starts_with("\x1f\x8b") ? inflate_file(path) : detail::read_text_file(path);
}

void write_file(const fs::path& path, std::string_view bytes) {
  // A device or a pipe cannot be replaced.
  std::error_code error;
  const bool direct = fs::is_other(fs::status(path, error));
  const fs::path draft = direct ? path : fs::path(fmt::format("{}.{}.new", path.string(), getpid()));
  Gzip file(gzopen(draft.c_str(), path.extension() == ".gz" ? "wb" : "wbT"), gzclose);
  const bool written =
      file && gzfwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() && gzclose(file.release()) == Z_OK;
  error = {written ? 0 : errno, std::generic_category()};
  if (written && !direct) fs::rename(draft, path, error);
  if (written && !error) return;
  const std::string reason = error.message();
  if (!direct) fs::remove(draft, error);
  detail::fail(ErrorCode::io_failed, "{}: {}", path.string(), reason);
}

}  // namespace strop::formats
