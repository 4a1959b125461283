#include "gpu/shared/norm.hpp"

namespace strop::gpu {

static_assert(static_cast<int>(NormKind::log_softmax) == static_cast<int>(plugin::Norm::Kind::log_softmax));

std::array<const Operand*, norm_tensors> tensors_of(const plugin::Norm& norm) {
  std::array<const Operand*, norm_tensors> tensors{};
  std::ranges::copy(operands_of(norm), tensors.begin());
  tensors[norm_y] = &norm.y;
  if (norm.sum) tensors[norm_sum] = &*norm.sum;
  if (norm.inverse_deviation) tensors[norm_inverse_deviation] = &*norm.inverse_deviation;
  if (norm.y_scale) tensors[norm_y_scale] = &*norm.y_scale;
  return tensors;
}

NormFormula formula_of(const plugin::Norm& norm) {
  NormFormula formula{.kind = static_cast<NormKind>(norm.kind),
                      .before = {},
                      .after = program_of(norm),
                      .y = norm.y.dtype,
                      .sum = norm.sum ? norm.sum->dtype : f32,
                      .has_sum = norm.sum.has_value(),
                      .vector = full_alignment / size_of(norm.x.dtype),
                      .repeating = 0};
  Program& before = formula.before;
  const int x = before.leaf(Op::operand, 0, norm.x.dtype);
  if (norm.residual) before.apply(Op::add, x, before.leaf(Op::operand, 1, norm.residual->dtype));

  const auto tensors = tensors_of(norm);
  for (unsigned index = 0; index <= norm_sum; ++index) {
    if (tensors[index] == nullptr) continue;
    if (index < norm_y && tensors[index]->strides.back() == 0) {
      formula.repeating |= 1U << index;
    } else {
      formula.vector = vector_along(*tensors[index], norm.x.shape.size() - 1, formula.vector);
    }
  }
  return formula;
}

int input_count(const plugin::Norm& norm) {
  return narrow(std::ranges::count_if(operands_of(norm), [](const Operand* each) { return each != nullptr; }));
}

double traffic_bytes(const plugin::Norm& norm, double reads) {
  const auto bytes = [](const std::optional<Operand>& each) { return each ? size_of(each->dtype) : 0; };
  return real(count_of(norm.x)) *
         (reads * (size_of(norm.x.dtype) + bytes(norm.residual)) + size_of(norm.y.dtype) + bytes(norm.sum));
}

}  // namespace strop::gpu
