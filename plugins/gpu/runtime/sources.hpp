// The device code that is embedded in the plug-in.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace strop::gpu {

struct SourceFile {
  const char* name;  ///< As an `#include` gives it.
  const char* text;
};

/// Defined by a file that the build generates.
std::span<const SourceFile> embedded_files();

/// The embedded files that `source` includes, directly or not.
std::vector<SourceFile> included_files(std::string_view source);

/// 32 hexadecimal digits.
std::string digest(std::string_view bytes);

/// Covers the source and all the embedded files that it includes.
std::string source_digest(std::string_view source);

}  // namespace strop::gpu
