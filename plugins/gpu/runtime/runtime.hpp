#pragma once

#include "gpu/runtime/compiler.hpp"
#include "gpu/runtime/module.hpp"

namespace strop::cuda {

/// What the platform and the families of one context share.
struct Runtime {
  explicit Runtime(plugin::Host host) : compiler(host) {}

  Compiler compiler;
  ModuleCache modules;
};

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<Runtime> runtime);

}  // namespace strop::cuda
