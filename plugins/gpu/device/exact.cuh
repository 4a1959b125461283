// What the references share.
#pragma once

#include "gpu/device/element.cuh"

namespace strop::gpu {

/// Takes the lowest digit off a number.
__forceinline__ i64 next_digit(i64& number, i64 base) {
  const i64 digit = number % base;
  number /= base;
  return digit;
}

inline double exact_activation(Activation activation, double x, double slope) {
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::relu6: return x < 0 ? 0 : x > 6 ? 6 : x;
    case Activation::leaky_relu: return x < 0 ? x * slope : x;
    case Activation::hardswish: return x * (x < -3 ? 0 : x > 3 ? 1 : (x + 3) / 6);
    case Activation::sigmoid: return 1 / (1 + exp(-x));
    case Activation::silu: return x * (1 / (1 + exp(-x)));
    case Activation::gelu: return x / 2 * erfc(x * -0.70710678118654752);
    case Activation::gelu_tanh: return x / 2 * (1 + tanh(0.79788456080286536 * (x + 0.044715 * x * x * x)));
  }
  return x;
}

}  // namespace strop::gpu
