#pragma once

#include "tune/workbench.hpp"

namespace strop::detail {

/// Holds an operation's kernels against the device's reference, by the rule of rule.hpp.
class OperationBench final : public Workbench {
 public:
  /// Inputs that `given` names are taken from it; the others are random.
  OperationBench(std::shared_ptr<const Processor> device, const Problem& solved, const Family& reference,
                 const HostData* given = nullptr);

  /// The output that the last check left.
  std::vector<std::byte> output() const { return read(output_); }

 private:
  void compute_reference(const Family& reference);
  void reset_outputs() const override { operand(output_).poison(); }
  Measurement judge_outputs() const override;

  std::size_t output_ = 0;
  Buffer expected_;   ///< One f32 for each element of the output's slot, guards and gaps included.
  Buffer magnitude_;  ///< Likewise.
};

}  // namespace strop::detail
