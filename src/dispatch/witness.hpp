#pragma once

#include "runtime/family.hpp"
#include "search/deadline.hpp"

namespace strop::detail {

/// The family against which a platform's kernels for this problem are checked.
const Family& reference_for(const Problem& problem, std::string_view platform, std::span<const Family> families);

/// Holds any device's kernels against the CPU's reference, and so takes nothing of that device on trust.
class STROP_API Witness {
 public:
  explicit Witness(std::span<const Family> families) : families_(families) {}

  /// On random data. The reference covers as many of the outputs as it can by the deadline.
  Measurement check(const Problem& problem, const Kernel& kernel, const Deadline& deadline = Deadline()) const;
  /// With a NaN in the middle of the first input. One that cannot hold a NaN passes.
  Measurement check_with_nan(const Problem& problem, const Kernel& kernel) const;

 private:
  Measurement run(const Problem& problem, const Kernel& kernel, const HostData& given, const Deadline& deadline) const;

  std::span<const Family> families_;
};

}  // namespace strop::detail
