// NVRTC, opened at run time.
#pragma once

#include <nvrtc.h>

#include "gpu/runtime/sources.hpp"

namespace strop::cuda::nvrtc {

/// Such as "13.0". Throws the reason where there is no NVRTC.
const std::string& version();
int major_version();

class Program {
 public:
  /// NVRTC looks for a header among `headers`, and then first in the folder of `path`.
  Program(const std::string& source, const std::string& path, std::span<const gpu::SourceFile> headers = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// Gives the kind of failure, or null. Naming a kernel also instantiates it, if it is a template.
  const char* compile(std::vector<std::string> options, std::span<const std::string> kernels = {});

  std::string log() const;
  std::string cubin() const;
  /// A named kernel's symbol.
  std::string lowered(const std::string& kernel) const;

 private:
  nvrtcProgram handle_ = nullptr;
};

}  // namespace strop::cuda::nvrtc
