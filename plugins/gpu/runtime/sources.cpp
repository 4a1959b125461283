#include "gpu/runtime/sources.hpp"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

namespace strop::gpu {

std::vector<SourceFile> included_files(std::string_view source) {
  constexpr std::string_view directive = "#include \"";
  std::vector<SourceFile> files;
  const auto scan = [&](std::string_view text) {
    for (std::size_t at = text.find(directive); at != std::string_view::npos; at = text.find(directive, at)) {
      at += directive.size();
      const auto named = [name = text.substr(at, text.find('"', at) - at)](SourceFile file) {
        return file.name == name;
      };
      const auto found = std::ranges::find_if(embedded_files(), named);
      if (found != embedded_files().end() && std::ranges::none_of(files, named)) files.push_back(*found);
    }
  };
  scan(source);
  for (std::size_t scanned = 0; scanned < files.size();) scan(files[scanned++].text);
  return files;
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string source_digest(std::string_view source) {
  std::string digests = digest(source);
  for (const SourceFile& file : included_files(source)) digests += digest(file.text);
  return digest(digests);
}

}  // namespace strop::gpu
