// The host side of norm_spec.hpp.
#pragma once

#include "common/formula.hpp"
#include "gpu/shared/nest.hpp"
#include "gpu/shared/norm_spec.hpp"

namespace strop::gpu {

/// A thread that merges more statistics than this does so in double precision.
inline constexpr std::int64_t longest_float_run = 64;

/// Those that are absent are null.
std::array<const Operand*, norm_tensors> tensors_of(const plugin::Norm& norm);

/// For vectors along the last dimension.
NormFormula formula_of(const plugin::Norm& norm);

/// How many inputs it has.
int input_count(const plugin::Norm& norm);

/// What a kernel moves that reads x and the residual this often.
double traffic_bytes(const plugin::Norm& norm, double reads);

/// A norm in one launch, or in two if its sets are split. `Params` has a member `data`.
template <class Params>
class NormKernel final : public plugin::Kernel {
 public:
  NormKernel(const Target& target, plugin::Norm norm, const Params& params, Grid grid, std::size_t workspace,
             const std::shared_ptr<const Module>& module)
      : norm_(std::move(norm)),
        params_(params),
        workspace_(workspace),
        gather_(module, target, "gather_statistics", grid),
        normalise_(module, target, "normalise", grid) {}

  std::size_t workspace_bytes() const override { return workspace_; }

  void run(const Arguments& arguments) const override {
    Params params = params_;
    std::ranges::transform(tensors_of(norm_), params.data.tensors,
                           [&](const Operand* each) { return each != nullptr ? each->address(arguments) : nullptr; });
    std::ranges::copy(scalars_of(norm_, arguments), params.data.scalars);
    if (norm_.statistics) params.data.statistics = norm_.statistics->address(arguments);
    params.data.partials = arguments.workspace;
    if (workspace_ != 0) gather_(params, arguments.stream);
    normalise_(params, arguments.stream);
  }

 private:
  plugin::Norm norm_;
  Params params_;
  std::size_t workspace_;
  Launcher gather_;
  Launcher normalise_;
};

}  // namespace strop::gpu
