// The epilogue that every family shares: activation(alpha * sum * scale + bias + beta * addend), in f32.
#pragma once

#include "gpu/device/element.cuh"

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

/// A NaN passes through each.
template <Activation activation>
__forceinline__ float activate(float x, float slope) {
  if constexpr (activation == relu) return isa::at_least(x, 0);
  if constexpr (activation == relu6) return isa::at_most(isa::at_least(x, 0), 6);
  if constexpr (activation == leaky_relu) return x < 0 ? x * slope : x;
  if constexpr (activation == hardswish) return x * isa::at_most(isa::at_least(fmaf(x, 1.F / 6, 0.5F), 0), 1);
  if constexpr (activation == sigmoid) return logistic(x);
  if constexpr (activation == silu) return x * logistic(x);
  if constexpr (activation == gelu) return x * normal_integral(x);
  if constexpr (activation == gelu_tanh) return x * logistic(x * fmaf(x * x, 0.07135482F, 1.59576912F));
  return x;
}

/// What the epilogue needs to know of one output channel.
struct Channel {
  float scale;
  float bias;
};

template <EpilogueSpec spec>
struct Epilogue {
  /// Where ReLU comes last, `finish` leaves it to the rounding instruction.
  static constexpr bool rectify = spec.activation == relu && !spec.addend_after_activation;

  const EpilogueParams& params;

  __forceinline__ bool reads_addend() const { return spec.has_addend && (!spec.has_alpha || params.addend != nullptr); }

  __forceinline__ Channel channel(i64 index) const {
    return {spec.has_scale ? load<spec.scale>(params.scale, index * params.scale_stride) : 1,
            spec.has_bias ? load<spec.bias>(params.bias, index * params.bias_stride) : 0};
  }

  /// All but the last ReLU and the rounding.
  __forceinline__ float finish(float sum, Channel channel, float addend) const {
    if constexpr (spec.has_alpha) sum *= params.alpha;
    if constexpr (spec.has_alpha) addend *= params.beta;
    if constexpr (spec.has_scale) sum *= channel.scale;
    if constexpr (spec.has_bias) sum += channel.bias;
    if constexpr (spec.has_addend && !spec.addend_after_activation) sum += addend;
    if constexpr (!rectify) sum = activate<spec.activation>(sum, params.slope);
    if constexpr (spec.has_addend && spec.addend_after_activation) sum += addend;
    return sum;
  }

  /// Finishes and stores `count` neighbouring channels. Both offsets are aligned to them.
  template <int count>
  __forceinline__ void write(const float* sums, const Channel* channels, i64 out, i64 addend) const {
    float values[count] = {};
    if (reads_addend()) load<spec.addend>(values, params.addend, addend);
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = finish(sums[i], channels[i], values[i]);
    store<spec.out, rectify>(params.out, out, values);
  }
};

}  // namespace strop::gpu
