// What the CPU's families share.
#pragma once

#include "common/host_digest.hpp"
#include "cpu/machine.hpp"
#include "strop/plugin.hpp"

namespace strop::cpu {

class CpuFamily : public plugin::Family {
 public:
  /// `source` is the family's file or folder, as the build lists it.
  CpuFamily(std::shared_ptr<const Machine> machine, const char* source, const plugin::Description& description)
      : machine_(std::move(machine)), source_(source), description_(description) {
    description_.platform = "cpu";
  }

  plugin::Description description() const final { return description_; }
  std::string version() const final { return host_digest(std::string("cpu/") + source_); }

 protected:
  const std::shared_ptr<const Machine>& machine() const { return machine_; }
  const Simd& simd() const { return machine_->simd(); }

 private:
  std::shared_ptr<const Machine> machine_;
  const char* source_;
  plugin::Description description_;
};

}  // namespace strop::cpu
