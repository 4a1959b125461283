#pragma once

#include "common/shared_library.hpp"

namespace strop::hip {

/// ROCM_PATH, or the usual place.
inline std::string rocm_directory() {
  const char* given = std::getenv("ROCM_PATH");
  return given != nullptr && *given != '\0' ? given : "/opt/rocm";
}

/// A library of ROCm 6 or 7. A copy that the process has already comes first, since a stream means nothing to another.
/// PyTorch's wheels bring theirs under the bare name.
inline SharedLibrary open_rocm_library(const char* variable, const std::string& stem) {
  std::vector<std::string> names{stem + ".so.7", stem + ".so.6", stem + ".so"};
  for (const std::string& name : names) {
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) return {variable, {name}};
  }
  for (const char* version : {".so.7", ".so.6"})
    names.push_back(rocm_directory().append("/lib/").append(stem).append(version));
  return {variable, names};
}

}  // namespace strop::hip
