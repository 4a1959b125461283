#include "formats/packed_file.hpp"

#include <zlib.h>

#include <array>
#include <cstring>
#include <fstream>

#include "problem/fail.hpp"
#include "runtime/output_file.hpp"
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

std::string gzipped(std::string_view bytes) {
  constexpr int gzip_window = MAX_WBITS + 16;
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip_window, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));  // zlib only reads it.
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const bool whole = deflate(&stream, Z_FINISH) == Z_STREAM_END && stream.total_in == bytes.size();
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (!whole) detail::fail(ErrorCode::out_of_memory, "{} bytes are too many to gzip", bytes.size());
  return packed;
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
  if (path.extension() == ".gz") return detail::write_file(path, gzipped(bytes));
  detail::write_file(path, bytes);
}

}  // namespace strop::formats
