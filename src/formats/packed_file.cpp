#include "formats/packed_file.hpp"

#include <zlib.h>

#include <cstring>
#include <fstream>

#include "problem/fail.hpp"
#include "runtime/output_file.hpp"

namespace strop::formats {
namespace {

using detail::reject;

namespace fs = std::filesystem;

constexpr std::size_t largest_unpacked = std::size_t{1} << 30U;

/// Gives `take` the unpacked text, block by block.
template <class Take>
void for_each_block(const fs::path& path, Take take) {
  PackedFile file(path);
  std::size_t size = 0;
  for (std::string_view block = file.next(); !block.empty(); block = file.next()) {
    size += block.size();
    if (size > largest_unpacked) {
      reject("{}: it unpacks to more than the limit of {} MiB", path.string(), largest_unpacked >> 20U);
    }
    take(block);
  }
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

PackedFile::PackedFile(const fs::path& path) : file_(gzopen(path.c_str(), "rb"), gzclose) {
  if (!file_) reject("{}: {}", path.string(), std::strerror(errno));
}

std::string_view PackedFile::next() {
  const int count = gzread(file_.get(), block_.data(), block_.size());
  if (count > 0) return std::string_view(block_).substr(0, count);
  int status = Z_OK;
  const char* message = gzerror(file_.get(), &status);
  if (status != Z_OK && status != Z_BUF_ERROR) reject("{}", message);
  return {};
}

std::string first_bytes(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return {};
  std::string bytes(16, '\0');
  bytes.resize(std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

std::string read_packed_text(const fs::path& path, detail::Nul nul) {
  if (!first_bytes(path).starts_with("\x1f\x8b")) return detail::read_text_file(path, nul);
  return detail::decoded_text(inflate_file(path), path, nul);
}

void write_file(const fs::path& path, std::string_view bytes) {
  if (path.extension() == ".gz") return detail::write_file(path, gzipped(bytes));
  detail::write_file(path, bytes);
}

}  // namespace strop::formats
