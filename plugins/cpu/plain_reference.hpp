#pragma once

#include "common/reference_family.hpp"
#include "cpu/cpu.hpp"

namespace strop::cpu {

/// A reference with one kind of kernel, which is made from the problem and the machine.
template <class Kernel>
class PlainReference final : public ReferenceFamily<CpuFamily> {
 public:
  using ReferenceFamily::ReferenceFamily;

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem,
                                       const Config& /*config*/, std::string_view /*binary*/) const override {
    return std::make_unique<Kernel>(problem, machine());
  }
};

}  // namespace strop::cpu
