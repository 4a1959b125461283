#pragma once

#include "gpu/runtime/compiler.hpp"
#include "gpu/runtime/module.hpp"

namespace strop::gpu {

/// What the platform and the families of one context share.
struct Runtime {
  explicit Runtime(plugin::Host host) : compiler(host) {}

  Compiler compiler;
  ModuleCache modules;
};

/// Adds those that every vendor's GPUs run.
void add_portable_families(plugin::Manifest& manifest, const std::shared_ptr<Runtime>& runtime);

}  // namespace strop::gpu
