// A program over a vector of neighbours, whose operands are loaded long before it runs.
#pragma once

#include "gpu/device/program.cuh"

namespace strop::gpu {

/// Neighbours as they lie in memory, so that 16-bit ones take half a register each. One that `repeats` stands for all.
template <int count>
struct Held {
  u32 words[count];

  template <DType type, bool repeats = false>
  __forceinline__ void fetch(const void* data, i64 index) {
    if constexpr (repeats || count == 1) {
      words[0] = __float_as_uint(load<type>(data, index));
    } else {
      constexpr int used = count * size_of(type) / 4;
      const auto loaded = *reinterpret_cast<const Vector<u32, used>*>(static_cast<const Storage<type>*>(data) + index);
#pragma unroll
      for (int i = 0; i < used; ++i) words[i] = loaded.at[i];
    }
  }

  template <DType type, bool repeats = false>
  __forceinline__ float at(int i) const {
    if constexpr (repeats || count == 1 || type == f32) {
      return __uint_as_float(words[repeats ? 0 : i]);
    } else {
      return unpack<type>(words[i / 2], i % 2);
    }
  }
};

/// As `store`. After a branch the compiler may split that into words, but it cannot split this.
template <DType type, bool rectify = false, int count>
__forceinline__ void store_whole(void* data, i64 index, const float (&values)[count]) {
  constexpr int each = 16 / size_of(type);
  if constexpr (count < each || is_byte_type(type)) {
    store<type, rectify>(data, index, values);
  } else {
#pragma unroll
    for (int first = 0; first < count; first += each) {
      u32 words[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if constexpr (type == f32) {
          words[i] = __float_as_uint(rectify ? isa::at_least(values[first + i], 0) : values[first + i]);
        } else {
          words[i] = isa::pack<type, rectify>(values[first + 2 * i], values[first + 2 * i + 1]);
        }
      }
      isa::store_global(static_cast<Storage<type>*>(data) + index + first, words);
    }
  }
}

/// Sets of operands have a bit for each.
template <Program program, int count, u32 repeating>
struct Operands {
  static constexpr int steps = program.size;

  Held<count> held[steps];

  /// `index_of` takes an operand's number.
  template <u32 wanted = ~0U, class IndexOf>
  __forceinline__ void fetch(void* const* data, IndexOf index_of) {
    for_each_step<steps>([&](auto place) {
      constexpr Step step = program.steps[place.value];
      if constexpr (step.op == Op::operand && (wanted >> step.value % 32 & 1) != 0)
        held[place.value].template fetch<step.type, (repeating >> step.value & 1) != 0>(data[step.value],
                                                                                        index_of(step.value));
    });
  }

  /// The result for neighbour `i`.
  __forceinline__ float operator()(int i, float input, const float* scalars) const {
    float values[steps] = {input};
    for_each_step<steps>([&](auto place) {
      constexpr Step step = program.steps[place.value];
      if constexpr (step.op == Op::operand) {
        values[place.value] = held[place.value].template at<step.type, (repeating >> step.value & 1) != 0>(i);
      } else if constexpr (step.op != Op::input) {
        values[place.value] = compute<step>(values, scalars);
      }
    });
    return values[steps - 1];
  }
};

}  // namespace strop::gpu
