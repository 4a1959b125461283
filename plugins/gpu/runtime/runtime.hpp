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

/// Each is defined in its family's folder.
using MakeFamily = std::unique_ptr<plugin::Family>(const std::shared_ptr<Runtime>& runtime);

/// Adds those that every vendor's GPUs run.
void add_portable_families(plugin::Manifest& manifest, const std::shared_ptr<Runtime>& runtime);
/// Adds those that are built on `isa::load_matrices` and a 16 x 8 `isa::mma`.
void add_mma_families(plugin::Manifest& manifest, const std::shared_ptr<Runtime>& runtime);

/// The family that builds users' own kernels, for the manifest's platform.
void add_user_source(plugin::Manifest& manifest, plugin::Host host, const std::shared_ptr<Runtime>& runtime);

}  // namespace strop::gpu
