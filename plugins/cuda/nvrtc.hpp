// NVRTC, opened at run time.
#pragma once

#include "gpu/runtime/sources.hpp"

namespace strop::cuda::nvrtc {

struct Output {
  std::string cubin;
  std::string log;
};

/// Such as "13.0". Throws the reason where there is no NVRTC.
const std::string& version();
int major_version();

/// `source` may include the embedded files. Throws `compile_failed` with the compiler's log.
Output compile(const std::string& source, std::vector<std::string> options);

}  // namespace strop::cuda::nvrtc
