// The epilogue that every family shares. What depends on the channel alone is computed once for each channel.
#pragma once

#include "gpu/device/program.cuh"

namespace strop::gpu {

template <EpilogueSpec spec>
struct Epilogue {
  static constexpr bool rectify = spec.rectifies();
  static constexpr int held = spec.held_count();

  /// What the epilogue needs to know of one output channel.
  template <DType type>
  struct Held {
    Storage<type> at[larger(held, 1)];
  };
  using Channel = Held<f32>;

  const EpilogueParams& params;

  __forceinline__ bool reads_addend() const { return spec.has_addend && (!spec.has_beta || params.addend != nullptr); }

  /// In `spec.held_type()` the values are left as they were loaded, so that nothing need wait for them.
  template <DType type = f32>
  __forceinline__ Held<type> channel(i64 index) const {
    float values[steps] = {};
    Held<type> channel{};
    for_each_step<steps>([&](auto place) {
      constexpr int i = place.value;
      constexpr Step step = spec.program.steps[i];
      constexpr int slot = spec.held_count(i);
      if constexpr (step.op == Op::vector) {
        const auto [data, stride] = params.vectors[step.value];
        const auto stored = static_cast<const Storage<step.type>*>(data)[index * stride];
        values[i] = to_float<step.type>(stored);
        if constexpr (type != f32 && plugin::has(kept, i)) channel.at[slot] = stored;
      } else if constexpr (!plugin::has(per_element, i)) {
        values[i] = compute<step>(values, params.scalars);
      }
      if constexpr (type == f32 && plugin::has(kept, i)) channel.at[slot] = values[i];
    });
    return channel;
  }

  /// All but the last ReLU and the rounding.
  __forceinline__ float finish(float sum, const Channel& channel, float addend) const {
    float values[steps] = {sum};
    for_each_step<steps>([&](auto place) {
      constexpr int i = place.value;
      constexpr Step step = spec.program.steps[i];
      if constexpr (plugin::has(kept, i)) {
        constexpr int slot = spec.held_count(i);
        values[i] = channel.at[slot];
      } else if constexpr (step.op == Op::operand) {
        values[i] = addend;
      } else if constexpr (i != 0 && !plugin::has(per_channel, i)) {
        values[i] = compute<step>(values, params.scalars);
      }
    });
    return values[steps - 1];
  }

  __forceinline__ float gated(float gate, float value) const {
    return apply<spec.gate>(gate, params.scalars[2], 0) * value;
  }

  /// Finishes and stores `count` neighbouring channels. Both offsets are aligned to what they give.
  template <int count>
  __forceinline__ void write(const float* sums, const Channel* channels, i64 out, i64 addend) const {
    float values[count] = {};
    if (reads_addend()) load<spec.addend>(values, params.addend, addend);
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = finish(sums[i], channels[i], values[i]);
    if constexpr (spec.gated) {
      float products[count / 2];
#pragma unroll
      for (int i = 0; i < count / 2; ++i) products[i] = gated(values[2 * i], values[2 * i + 1]);
      store<spec.out>(params.out, out, products);
    } else {
      store<spec.out, rectify>(params.out, out, values);
    }
  }

 private:
  static constexpr int steps = spec.result() + 1;
  static constexpr StepSet per_element = spec.program.per_element();
  static constexpr StepSet per_channel = spec.per_channel();
  static constexpr StepSet kept = spec.held();
};

}  // namespace strop::gpu
