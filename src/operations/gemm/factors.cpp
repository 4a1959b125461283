#include "operations/gemm/factors.hpp"

#include "problem/fail.hpp"
#include "problem/scales.hpp"
#include "strop/names.hpp"

namespace strop::detail {

void check_factors(const ProblemBuilder& problem, std::int64_t depth, std::int64_t b_rows) {
  const Description& given = problem.given();
  for (const char* name : {"a", "b"}) {
    if (const DType dtype = given.tensor(name).dtype; !is_compute_type(dtype) && !is_byte_type(dtype)) {
      reject("{}: {} has type {}, but must be f32, f16, bf16, e4m3, e5m2, i8 or u8", given.operation, name,
             name_of(dtype));
    }
  }
  if (!given.flag("packed")) {
    if (b_rows != depth) reject("{}: a has {} columns, but b has {} rows", given.operation, depth, b_rows);
  } else if (given.tensor("b").dtype != DType::u8) {
    reject("{}: b is packed, so it must be u8, but it has type {}", given.operation, name_of(given.tensor("b").dtype));
  } else if (b_rows != (depth + 1) / 2) {
    reject("{}: a has {} columns, but the packed b has {} bytes, and so {} values, along the depth", given.operation,
           depth, b_rows, 2 * b_rows);
  }
}

Tensor product_output(ProblemBuilder& problem, Dims shape, bool bare) {
  const Description& given = problem.given();
  const DType a = given.tensor("a").dtype;
  const auto has_depth_blocks = [&](const char* zero, std::ptrdiff_t depth) {
    const Dims sizes = given.optional(zero).value_or(Tensor()).shape;
    return sizes.size() > 1 && sizes.end()[depth] > 1;
  };
  const std::string_view activation = given.word("activation");
  const bool integers = bare && !is_real(a) && !is_real(given.tensor("b").dtype) && !given.has("a_scale") &&
                        !given.has("b_scale") && !has_depth_blocks("a_zero", -1) && !has_depth_blocks("b_zero", -2) &&
                        (activation.empty() || activation == "none") && given.word("program").empty() &&
                        !given.flag("gated");
  const std::string_view to = given.word("to");
  const std::optional<DType> usual = !to.empty()          ? parse_dtype(to)
                                     : integers           ? DType::i32
                                     : is_compute_type(a) ? a
                                                          : f32;
  if (!usual) reject("{}: to is '{:.100}', but must be a type, such as bf16", given.operation, to);
  const Tensor d = problem.output("d", {*usual, std::move(shape)});
  if (given.has("d_scale")) {
    require_quantised_type(problem.role("d"), d.dtype);
  } else if (d.dtype == DType::i32 && !integers) {
    reject("{}: d is i32, which only a product of integers with no scale and no epilogue can be", given.operation);
  } else if (!is_compute_type(d.dtype) && !is_fp8(d.dtype) && d.dtype != DType::i32) {
    reject("{}: d has type {}, but must be f32, f16, bf16, e4m3, e5m2 or i32", given.operation, name_of(d.dtype));
  }
  return d;
}

double product_flops(const Problem& problem) {
  return (problem.data().attribute("gated") != nullptr ? 4.0 : 2.0) *
         static_cast<double>(element_count(problem.tensor("d"))) *
         static_cast<double>(problem.tensor("a").shape.back());
}

std::pair<std::int64_t, std::int64_t> factor_bounds(const Problem& problem, std::string_view input) {
  if (input == "rows") return {0, std::max<std::int64_t>(problem.tensor("a").shape[0] - 1, 0)};
  if (input == "b_zero" && problem.data().attribute("packed") != nullptr) return {0, 15};
  return problem.tensor(input).dtype == DType::i8 ? std::pair(-128, 127) : std::pair(0, 255);
}

}  // namespace strop::detail
