#pragma once

#include "common/reference_family.hpp"
#include "gpu/runtime/family.hpp"

namespace strop::gpu {

/// A reference with one kind of kernel. Unless that has a static `spec`, one binary serves every problem.
template <class Kernel>
class PlainReference final : public ReferenceFamily<JitFamily> {
 public:
  using ReferenceFamily::ReferenceFamily;

 private:
  std::string spec(const Target& /*target*/, const plugin::Problem& problem, const Config& /*config*/) const override {
    if constexpr (requires { Kernel::spec(problem); }) return Kernel::spec(problem);
    return "nullptr";
  }

  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& /*config*/,
                                       std::shared_ptr<const Module> module) const override {
    return std::make_unique<Kernel>(target, problem, std::move(module));
  }
};

}  // namespace strop::gpu
