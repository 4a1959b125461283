#pragma once

#include <cmath>
#include <numbers>

#include "strop/types.hpp"

namespace strop::cpu {

/// The activations by their definitions. A NaN passes through each.
template <class Real>
Real activate(Activation activation, Real x, Real slope) {
  const auto logistic = [](Real value) { return 1 / (1 + std::exp(-value)); };
  const auto clamp_to_six = [](Real value) -> Real { return value < 0 ? 0 : value > 6 ? 6 : value; };
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::relu6: return clamp_to_six(x);
    case Activation::leaky_relu: return x < 0 ? x * slope : x;
    case Activation::hardswish: return x * (clamp_to_six(x + 3) / 6);
    case Activation::sigmoid: return logistic(x);
    case Activation::silu: return x * logistic(x);
    case Activation::gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<Real>);
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<Real>) * (x + Real(0.044715) * x * x * x)));
  }
  return x;
}

}  // namespace strop::cpu
