#include "check/rule.hpp"

#include <cmath>
#include <cstring>

#include "check/elements.hpp"
#include "problem/problem_data.hpp"
#include "strop/names.hpp"

namespace strop::detail {
namespace {

const Tensor& output_of(const Problem& problem) {
  return std::ranges::find(problem.operands(), true, &Operand::output)->tensor;
}

/// The mean number of products in an output.
double depth_of(const Problem& problem) {
  return problem.flops() / 2 / static_cast<double>(std::max<std::int64_t>(element_count(output_of(problem)), 1));
}

}  // namespace

bool is_rounded(const Problem& problem, const Operand& operand) {
  return operand.output && !problem.data().schema->operand(operand.name)->exact;
}

Problem reference_problem(const Problem& problem, plugin::Tolerance tolerance, bool given_data) {
  auto data = std::make_shared<ProblemData>(problem.data());
  std::vector<Operand> added;
  for (Operand& operand : data->operands) {
    if (!is_rounded(problem, operand)) continue;
    const Tensor mirror{f32, operand.tensor.shape, operand.tensor.strides, size_of(f32)};
    if (is_real(operand.tensor.dtype)) operand.tensor = mirror;
    added.push_back({added.empty() ? "magnitude" : operand.name + "_magnitude", mirror, true});
  }
  if (added.empty()) return problem;
  const DType first = output_of(problem).dtype;
  if (is_real(first) || (data->schema->product && first == DType::i32))
    added.push_back({"cursor", row_major(DType::i64, {1}), false});
  data->operands.insert(data->operands.end(), added.begin(), added.end());
  data->scalars.insert(data->scalars.end(), {{"per_magnitude", tolerance.per_magnitude},
                                             {"absolute", tolerance.absolute},
                                             {"output_type", static_cast<double>(first)},
                                             {"given_data", given_data ? 1.0 : 0.0}});
  return seal(std::move(data));
}

plugin::Tolerance tolerance_of(const Problem& problem) {
  const float summation = allows_tf32(problem) ? 0x1p-9F : is_fp8_product(problem) ? 0x1p-11F : 0x1p-18F;
  const Attribute* activation = problem.data().attribute("activation");
  if (activation == nullptr) return {summation, 0};

  // An activation stretches the sum's error by its steepest slope. The smooth ones may use the hardware's
  // approximate exponential and reciprocal, which are good to about 2^-22.
  switch (parse_activation(activation->text).value_or(Activation::none)) {
    case Activation::none:
    case Activation::relu:
    case Activation::relu6: return {summation, 0};
    case Activation::leaky_relu: {
      const double slope = std::ranges::find(problem.scalars(), "slope", &Scalar::name)->value;
      return {summation * static_cast<float>(std::max(1.0, std::abs(slope))), 0};
    }
    default: return {summation * 1.5F, 0x1p-20F};
  }
}

float running_sum_allowance(const Problem& problem) {
  return static_cast<float>(depth_of(problem) * 0x1p-25 + (is_fp8_product(problem) ? 0x1p-6 : 0));
}

bool allows_tf32(const Problem& problem) { return problem.data().attribute("tf32") != nullptr; }

void expose_cutting(std::span<std::byte> values) {
  constexpr std::uint32_t beyond_tf32 = (1U << 13U) - 1;
  for (std::size_t at = 0; at < values.size(); at += sizeof(float)) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &values[at], sizeof bits);
    bits |= beyond_tf32;
    std::memcpy(&values[at], &bits, sizeof bits);
  }
}

// The bias is the slope of the errors over the expected values. Cutting one operand makes it -2^-11 or less.
std::optional<double> excess_bias(const Problem& problem, std::span<const std::byte> actual,
                                  std::span<const float> expected) {
  const Tensor& output = output_of(problem);
  double power = 0;
  double drift = 0;
  double scatter = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const double wanted = expected[index];
    const double term = (load_value(output.dtype, actual, index) - wanted) * wanted;
    if (!std::isfinite(term)) continue;  // A guard, a gap or an overflow.
    power += wanted * wanted;
    drift += term;
    scatter += term * term;
  }
  if (power == 0) return std::nullopt;

  // A tensor core cuts its sum after every 8 terms. Errors that are as likely up as down exceed six standard errors
  // less than once in 10^7, however few they are.
  const double allowed = 0x1p-12 + depth_of(problem) / 8 * 0x1p-24 + 6 * std::sqrt(scatter) / power;
  const double bias = drift / power;
  return std::abs(bias) > allowed ? std::optional(bias) : std::nullopt;
}

}  // namespace strop::detail
