#pragma once

#include "common/exact.hpp"
#include "common/reference_family.hpp"
#include "cpu/machine.hpp"

namespace strop::cpu {

/// A reference's way through its outputs. If the problem has a `cursor`, each run is a slice of some hundredths of a
/// second, and what has been computed is at any time a fair sample: both ends of the output, and jobs spread evenly
/// between them. The other outputs have the largest magnitude, which lets any number pass.
class Sweep {
 public:
  /// What a job and a thread's slice should cost, in multiplications.
  static constexpr std::int64_t job_cost = 1 << 18;
  static constexpr std::int64_t slice_cost = 1 << 24;
  /// What it costs to find an output's place and finish it.
  static constexpr std::int64_t output_cost = 32;

  Sweep(const plugin::Problem& problem, std::shared_ptr<const Machine> machine);

  /// Calls `compute` with indices below `count`, each of which stands for outputs that together have this cost.
  void run(const plugin::Arguments& arguments, std::int64_t count, std::int64_t cost, const Pool::Job& compute) const;

  /// To the first output.
  void store(const plugin::Arguments& arguments, std::int64_t offset, Sum sum) const;

  plugin::Tolerance tolerance(const plugin::Arguments& arguments) const { return tolerance_.value(arguments); }

 private:
  struct Result {
    plugin::Operand values;
    std::optional<plugin::Operand> magnitudes;
  };

  /// Marks the outputs as not computed, from the first of these dimensions inwards.
  static void leave_open(const Result& result, const plugin::Arguments& arguments, std::span<const std::size_t> dims,
                         std::int64_t offset);

  std::vector<Result> results_;
  GivenTolerance tolerance_;
  std::optional<plugin::Operand> cursor_;
  std::shared_ptr<const Machine> machine_;
};

}  // namespace strop::cpu
