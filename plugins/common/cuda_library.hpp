// Where NVIDIA's libraries are looked for. One build serves CUDA 12 and 13.
#pragma once

#include "common/shared_library.hpp"

namespace strop {

inline SharedLibrary open_cuda_driver() try {
  return {"STROP_CUDA_DRIVER", {"libcuda.so.1"}};
} catch (const Error& error) {
  throw Error(error.code(), std::string("no NVIDIA driver: ") + error.what());
}

/// The newest CUDA that the driver supports, such as 12040 for 12.4; 0 if there is no driver. It does not start it.
inline int cuda_driver_version() try {
  int version = 0;
  open_cuda_driver().symbol<int(int*)>("cuDriverGetVersion")(&version);
  return version;
} catch (const Error&) {
  return 0;
}

/// Each library by its soname, then in the usual toolkit directories.
inline std::vector<std::string> toolkit_library(const std::vector<std::string>& sonames) {
  std::vector<std::string> names;
  for (const std::string& soname : sonames) {
    names.push_back(soname);
    if (const char* home = std::getenv("CUDA_HOME")) names.push_back(std::string(home) + "/lib64/" + soname);
    names.push_back("/usr/local/cuda/lib64/" + soname);
  }
  return names;
}

/// The sonames of a library that is numbered as CUDA is. The newest that the driver can run comes first.
inline std::vector<std::string> cuda_sonames(const std::string& stem) {
  if (cuda_driver_version() / 1000 == 12) return {stem + ".so.12", stem + ".so.13"};
  return {stem + ".so.13", stem + ".so.12"};
}

}  // namespace strop
