#pragma once

#include "common/user_kernel.hpp"
#include "gpu/runtime/disk_cache.hpp"

namespace strop::gpu {

/// A config of a user's kernel, compiled.
struct UserBinary {
  std::vector<std::string> entries;  ///< Each launch's kernel, by its name in the code.
  std::string code;

  static UserBinary parse(std::string_view bytes);
  plugin::Binary bytes() const;
};

/// Compiles users' sources, by way of the disk cache. Unlike Strop's own they have options and headers of their
/// own, and kernels with C++ names. It needs no device.
class UserCompiler {
 public:
  explicit UserCompiler(plugin::Host host) : host_(host), disk_(host) {}

  plugin::Binary compile(const Target& target, const UserProgram& program, const Config& config) const;

 private:
  plugin::Host host_;
  DiskCache disk_;
};

}  // namespace strop::gpu
