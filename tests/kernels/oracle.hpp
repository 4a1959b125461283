#pragma once

#include "kernels/case.hpp"
#include "strop/plugin/tolerance.hpp"

namespace strop::test {

/// Knows a case's right result: `cpu_reference`'s on packed f32 copies of the inputs, unless the case states it.
class Oracle {
 public:
  enum class Integers : char { exact, within_tolerance };

  Oracle(const Device& cpu, const Case& given, Integers integers = Integers::exact);

  /// What is wrong with these bytes of the output's footprint; empty if nothing is.
  std::string fault(const std::vector<std::byte>& bytes, const Traits& traits = {}) const;

 private:
  Tensor output_;
  bool has_nonfinite_;  ///< Among its inputs.
  std::vector<float> expected_;
  std::vector<std::byte> expected_bytes_;
  std::vector<std::byte> gaps_;   ///< 0 in the elements, and all ones between them.
  std::vector<float> magnitude_;  ///< Empty where the result must be exact.
  plugin::Tolerance tolerance_;
};

}  // namespace strop::test
