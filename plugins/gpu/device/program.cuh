// The steps of a program. It is a compile-time value, so a walk over it leaves nothing but its arithmetic.
#pragma once

#include "gpu/device/element.cuh"
#include "gpu/device/epilogue_spec.hpp"

namespace strop::gpu {

__forceinline__ float logistic(float x) { return isa::fast_reciprocal(1 + isa::fast_exp2(x * -1.44269504F)); }

/// The normal distribution's integral, to within 3e-8 and the exponential's own error. The polynomial is a minimax fit
/// to the logarithm of the tail, and falls for ever. It takes half the instructions of `erff`.
__forceinline__ float normal_integral(float x) {
  constexpr float terms[] = {
      1.61292846e-4F, 1.91705738e-4F, -7.12686777e-3F, 5.25336154e-2F, 0.459198266F, 1.151106F, 1};
  const float distance = fabsf(x);
  float exponent = fmaf(2.33492892e-6F, distance, -3.37375932e-5F);
#pragma unroll
  for (const float term : terms) exponent = fmaf(exponent, distance, term);
  const float tail = isa::fast_exp2(-exponent);
  return x < 0 ? tail : 1 - tail;
}

/// A NaN passes through all but the comparisons.
template <Op op>
__forceinline__ float apply(float a, float b, float c) {
  if constexpr (op == Op::identity || op == Op::to_f32) return a;
  if constexpr (op == Op::negate) return -a;
  if constexpr (op == Op::abs) return fabsf(a);
  if constexpr (op == Op::sqrt) return isa::fast_root(a);
  if constexpr (op == Op::exp) return expf(a);
  if constexpr (op == Op::log) return logf(a);
  if constexpr (op == Op::tanh) return tanhf(a);
  if constexpr (op == Op::erf) return erff(a);
  if constexpr (op == Op::sin) return sinf(a);
  if constexpr (op == Op::cos) return cosf(a);
  if constexpr (op == Op::to_f16) return unpack<f16>(isa::pack<f16>(a, 0), 0);
  if constexpr (op == Op::to_bf16) return unpack<bf16>(isa::pack<bf16>(a, 0), 0);
  if constexpr (op == Op::relu) return isa::at_least(a, 0);
  if constexpr (op == Op::relu6) return isa::at_most(isa::at_least(a, 0), 6);
  if constexpr (op == Op::hardswish) return a * isa::at_most(isa::at_least(fmaf(a, 1.F / 6, 0.5F), 0), 1);
  if constexpr (op == Op::sigmoid) return logistic(a);
  if constexpr (op == Op::silu) return a * logistic(a);
  if constexpr (op == Op::gelu) return a * normal_integral(a);
  if constexpr (op == Op::gelu_tanh) return a * logistic(a * fmaf(a * a, 0.07135482F, 1.59576912F));
  if constexpr (op == Op::leaky_relu) return a < 0 ? a * b : a;
  if constexpr (op == Op::add) return a + b;
  if constexpr (op == Op::subtract) return a - b;
  if constexpr (op == Op::multiply) return a * b;
  if constexpr (op == Op::divide) return isa::fast_quotient(a, b);
  if constexpr (op == Op::power) return powf(a, b);
  if constexpr (op == Op::minimum) return isa::minimum(a, b);
  if constexpr (op == Op::maximum) return isa::maximum(a, b);
  if constexpr (op == Op::less) return a < b ? 1 : 0;
  if constexpr (op == Op::less_equal) return a <= b ? 1 : 0;
  if constexpr (op == Op::equal) return a == b ? 1 : 0;
  if constexpr (op == Op::select) return a != 0 ? b : c;
}

/// Any step but a load, from the values of the earlier ones.
template <Step step>
__forceinline__ float compute(const float* values, const float* scalars) {
  if constexpr (step.op == Op::constant) return __uint_as_float(step.value);
  if constexpr (step.op == Op::scalar) return scalars[step.value];
  if constexpr (arity(step.op) != 0) return apply<step.op>(values[step.a], values[step.b], values[step.c]);
}

template <int index>
struct StepIndex {
  static constexpr int value = index;
};

/// Calls `visit` with a `StepIndex` for each number below `end`, in order.
template <int end, class Visit>
__forceinline__ void for_each_step(Visit visit) {
  if constexpr (end > 1) for_each_step<end - 1>(visit);
  visit(StepIndex<end - 1>{});
}

}  // namespace strop::gpu
