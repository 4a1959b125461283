#include "tune/rule.hpp"

#include <cmath>

#include "problem/operation.hpp"
#include "strop/names.hpp"

namespace strop::detail {

Problem reference_problem(const Problem& problem) {
  auto data = std::make_shared<ProblemData>(problem.data());
  Tensor& output = std::ranges::find(data->operands, true, &Operand::output)->tensor;
  output.dtype = f32;
  output.alignment = size_of(f32);
  data->operands.push_back({"magnitude", output, true});
  return seal(std::move(data));
}

plugin::Tolerance tolerance_of(const Problem& problem) {
  const float summation = problem.data().attribute("tf32") != nullptr ? 0x1p-9F : 0x1p-18F;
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

}  // namespace strop::detail
