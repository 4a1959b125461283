#include <array>

#include "operations/list.hpp"
#include "problem/fail.hpp"
#include "problem/parts.hpp"
#include "strop/gemm.hpp"
#include "strop/plan.hpp"

namespace strop {

void Gemm::describe(detail::Parts& parts) const {
  if (epilogue.scale) detail::reject("gemm: the epilogue has a scale, but a GEMM takes only alpha");
  if (epilogue.residual) detail::reject("gemm: the epilogue has a residual, but a GEMM takes it as c");
  parts.operation("gemm");
  parts.tensor("a", a);
  parts.tensor("b", b);
  parts.optional("c", c);
  parts.optional("bias", epilogue.bias);
  parts.optional("d", d);
  parts.scalar("alpha", alpha);
  if (beta) parts.scalar("beta", *beta);
  parts.activation(epilogue.activation, epilogue.slope);
  parts.flag("tf32", tf32);
  parts.optional("a_scale", a_scale);
  parts.optional("b_scale", b_scale);
  parts.optional("a_zero", a_zero);
  parts.optional("b_zero", b_zero);
  parts.flag("packed", packed);
  parts.integers("a_block", a_block);
  parts.integers("b_block", b_block);
}

Tensor Gemm::output() const { return detail::output_of(detail::Front(*this)); }

Gemm::operator Problem() const { return detail::make_problem(*this); }

void Plan::run(const GemmArguments& arguments, void* workspace, Stream stream) const {
  const auto& [a, b, c, bias, d, prepared, alpha, beta, a_scale, b_scale, a_zero, b_zero, ends, rows] = arguments;
  const bool reads_c = problem_.find("c") != nullptr;  // A plan for beta = 0 ignores c, as BLAS does.
  const auto operands = std::to_array<Binding>({{"a", a},
                                                {"b", b},
                                                {"c", reads_c ? c : nullptr},
                                                {"bias", bias},
                                                {"d", d},
                                                {"a_scale", a_scale},
                                                {"b_scale", b_scale},
                                                {"a_zero", a_zero},
                                                {"b_zero", b_zero},
                                                {"ends", ends},
                                                {"rows", rows}});
  std::array<Scalar, 2> scalars;
  std::size_t count = 0;
  if (alpha) scalars[count++] = {"alpha", *alpha};
  if (beta && (reads_c || *beta != 0)) scalars[count++] = {"beta", *beta};
  run(Arguments{operands, std::span(scalars).first(count), prepared}, workspace, stream);
}

void GroupedGemm::describe(detail::Parts& parts) const {
  parts.operation("grouped_gemm");
  parts.tensor("a", a);
  parts.tensor("b", b);
  parts.tensor("ends", ends);
  parts.optional("rows", rows);
  parts.optional("a_scale", a_scale);
  parts.optional("b_scale", b_scale);
  parts.optional("b_zero", b_zero);
  parts.optional("d", d);
  parts.activation(activation, slope);
  parts.flag("gated", gated);
  parts.flag("packed", packed);
}

Tensor GroupedGemm::output() const { return detail::output_of(detail::Front(*this)); }

GroupedGemm::operator Problem() const { return detail::make_problem(*this); }

}  // namespace strop
