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
}

Tensor Gemm::output() const { return detail::output_of(detail::Front(*this)); }

Gemm::operator Problem() const { return detail::make_problem(*this); }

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

}  // namespace strop
