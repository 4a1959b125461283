#pragma once

#include "kernels/case.hpp"

namespace strop::test {

/// A case's operands in a device's memory. All else that a kernel can reach there starts as NaN.
class Stage {
 public:
  /// With no guard bytes an allocation ends with its tensor, so that a sanitizer sees a read beyond it.
  Stage(Device device, const Problem& problem, const HostData& inputs, std::int64_t guard_bytes,
        const std::map<std::string, std::string>& owners = {});

  /// Prepares and runs, with a workspace full of `junk`, and gives the bytes of the output's footprint. Throws if the
  /// kernel wrote to an input or to guard bytes.
  std::vector<std::byte> run(const Plan& plan, std::span<const Scalar> scalars = {}, std::byte junk = poison);

  static constexpr std::byte poison{0xff};

 private:
  class Slot {
   public:
    Slot(const Device& device, const Tensor& tensor, std::int64_t guard_bytes, std::span<const std::byte> contents);

    void* origin() const;
    /// Puts back what it held at first.
    void reset();
    /// The footprint's bytes. Throws if others have changed, or if any have and it is not `writable`.
    std::vector<std::byte> read(const std::string& name, bool writable) const;

   private:
    Footprint reach_;
    std::int64_t origin_;
    std::vector<std::byte> initial_;
    Buffer memory_;
  };

  Slot scratch(std::size_t bytes, std::byte junk) const;

  Device device_;
  std::int64_t guard_bytes_;
  std::map<std::string, Slot, std::less<>> slots_;
  std::vector<Binding> bindings_;
  std::string output_;
};

}  // namespace strop::test
