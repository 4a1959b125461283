// Each operation's own arguments, as named ones.
#include <array>

#include "strop/conv.hpp"
#include "strop/gemm.hpp"
#include "strop/merge.hpp"
#include "strop/plan.hpp"
#include "strop/pointwise.hpp"

namespace strop {

void Plan::run(const ConvArguments& arguments, void* workspace, Stream stream) const {
  const auto& [x, w, scale, bias, residual, y, prepared] = arguments;
  const auto operands =
      std::to_array<Binding>({{"x", x}, {"w", w}, {"scale", scale}, {"bias", bias}, {"residual", residual}, {"y", y}});
  run(Arguments{operands, {}, prepared}, workspace, stream);
}

void Plan::run(const ConvBackwardDataArguments& arguments, void* workspace, Stream stream) const {
  const auto& [dy, w, dx, prepared] = arguments;
  run(Arguments{std::to_array<Binding>({{"dy", dy}, {"w", w}, {"dx", dx}}), {}, prepared}, workspace, stream);
}

void Plan::run(const ConvBackwardWeightArguments& arguments, void* workspace, Stream stream) const {
  const auto& [dy, x, dw] = arguments;
  run(Arguments{std::to_array<Binding>({{"dy", dy}, {"x", x}, {"dw", dw}})}, workspace, stream);
}

void Plan::run(const GemmArguments& arguments, void* workspace, Stream stream) const {
  const auto& [a, b, c, bias, d, prepared, alpha, beta] = arguments;
  const bool reads_c = problem_.find("c") != nullptr;  // A plan for beta = 0 ignores c, as BLAS does.
  const auto operands =
      std::to_array<Binding>({{"a", a}, {"b", b}, {"c", reads_c ? c : nullptr}, {"bias", bias}, {"d", d}});
  std::array<Scalar, 2> scalars;
  std::size_t count = 0;
  if (alpha) scalars[count++] = {"alpha", *alpha};
  if (beta && (reads_c || *beta != 0)) scalars[count++] = {"beta", *beta};
  run(Arguments{operands, std::span(scalars).first(count), prepared}, workspace, stream);
}

void Plan::run(const MergeArguments& arguments, void* workspace, Stream stream) const {
  const auto& [keys1, keys2, values1, values2, keys, values] = arguments;
  const auto operands = std::to_array<Binding>({{"keys1", keys1},
                                                {"keys2", keys2},
                                                {"values1", values1},
                                                {"values2", values2},
                                                {"keys", keys},
                                                {"values", values}});
  run(Arguments{operands}, workspace, stream);
}

void Plan::run(const PointwiseArguments& arguments, void* workspace, Stream stream) const {
  const auto& [x, scale, variance, bias, out] = arguments;
  const auto operands =
      std::to_array<Binding>({{"x", x}, {"scale", scale}, {"variance", variance}, {"bias", bias}, {"out", out}});
  run(Arguments{operands}, workspace, stream);
}

}  // namespace strop
