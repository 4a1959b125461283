#pragma once

#include "check/workbench.hpp"
#include "tune/experiment.hpp"

namespace strop::detail {

/// Holds the configs of a user's kernel against its answers, or against what its reference config writes.
class UserBench final : public Workbench {
 public:
  /// `reference` is null if every output has an answer. The experiment must outlive this.
  UserBench(std::shared_ptr<const Processor> device, const Experiment& experiment, const Kernel* reference);

 private:
  void reset_outputs() const override;
  Measurement judge_outputs() const override;

  std::span<const Fixture> fixtures_;
  std::map<std::size_t, std::vector<std::byte>> expected_;  ///< By operand.
};

}  // namespace strop::detail
