#pragma once

#include "cpu/machine.hpp"
#include "strop/plugin/problem.hpp"

namespace strop::cpu {

/// A reference's way through its output. If the problem has a `cursor`, each run is a slice of some hundredths of a
/// second, and what has been computed is at any time a fair sample: both ends of the output, and jobs spread evenly
/// between them. The other outputs have the largest magnitude, which lets any number pass.
class Sweep {
 public:
  /// What a job and a thread's slice should cost, in multiplications.
  static constexpr std::int64_t job_cost = 1 << 18;
  static constexpr std::int64_t slice_cost = 1 << 24;
  /// What it costs to find an output's place and finish it.
  static constexpr std::int64_t output_cost = 32;

  Sweep(const plugin::Problem& problem, plugin::Operand output, std::shared_ptr<const Machine> machine);

  /// Calls `compute` with indices below `count`, each of which stands for outputs that together have this cost.
  void run(const plugin::Arguments& arguments, std::int64_t count, std::int64_t cost, const Pool::Job& compute) const;

  void store(const plugin::Arguments& arguments, std::int64_t offset, double value, double magnitude) const;

 private:
  /// Marks the outputs as not computed, from the first of these dimensions inwards.
  void leave_open(const plugin::Arguments& arguments, std::span<const std::size_t> dims, std::int64_t offset) const;

  plugin::Operand output_;
  std::optional<plugin::Operand> magnitude_;
  std::optional<plugin::Operand> cursor_;
  std::shared_ptr<const Machine> machine_;
};

}  // namespace strop::cpu
