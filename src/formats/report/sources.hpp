// The files of this folder, as the build embeds them.
#pragma once

#include <span>

namespace strop::formats {

struct SourceFile {
  const char* name;
  const char* text;
};

/// Defined by a file that the build generates.
std::span<const SourceFile> embedded_files();

}  // namespace strop::formats
