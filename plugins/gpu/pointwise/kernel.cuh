// Each thread takes one vector of neighbouring outputs. It splits its number into an index, loads a vector of each
// input, or one element of an input that repeats along the vector, runs the program and stores the result. Every value
// exists as a float and as an integer, and the compiler keeps the one that is used.
//
// Where an input is transposed, a thread takes a square, which it loads by columns and turns in its registers.
#include "gpu/device/bits.cuh"
#include "gpu/device/operands.cuh"

namespace strop::gpu {

inline constexpr int steps = spec.program.size;

template <DType type, class Value>
__forceinline__ void fetch(Value (&values)[spec.vector], const void* data, i64 at, bool repeats) {
  if (spec.vector == 1 || !repeats) return load<type>(values, data, at);
  Value repeated[1];
  load<type>(repeated, data, at);
#pragma unroll
  for (Value& value : values) value = repeated[0];
}

constexpr bool is_turned(const Step& step) {
  return (step.op == Op::input || step.op == Op::operand) && (spec.turned >> step.value & 1) != 0;
}

using Place = Offsets<pointwise_tensors>;
using Square = Held<spec.rows>[spec.vector];

struct Values {
  float reals[spec.vector][steps] = {};
  i64 wholes[spec.vector][steps] = {};

  template <int place>
  __forceinline__ void compute_step(const PointwiseParams& p, const Place& at, const Square& square, int row) {
    constexpr Step step = spec.program.steps[place];
    constexpr bool loads = step.op == Op::input || step.op == Op::operand;
    constexpr bool whole = plugin::has(spec.integers, place) && step.op != Op::constant;
    typename Choose<whole, i64, float>::Type own[spec.vector];
    if constexpr (loads && !is_turned(step))
      fetch<step.type>(own, p.tensors[step.value], at.of[step.value] + row * p.steps[step.value],
                       (p.repeated >> step.value & 1) != 0);
#pragma unroll
    for (int i = 0; i < spec.vector; ++i) {
      if constexpr (is_turned(step)) own[i] = square[i].template at<step.type>(row);
      const i64* const read = wholes[i];
      if constexpr (!loads && whole)
        own[i] = plugin::integer_step(step, reals[i][step.a] != 0, read[step.a], read[step.b], read[step.c]);
      // A quotient may be on its way to an integer, as in quantising, where its last bit decides a tie.
      if constexpr (!whole && step.op == Op::divide) own[i] = reals[i][step.a] / reals[i][step.b];
      if constexpr (!whole && !loads && step.op != Op::divide) own[i] = compute<step>(reals[i], p.scalars);
      reals[i][place] = static_cast<float>(own[i]);
      if constexpr (whole) wholes[i][place] = own[i];
      if constexpr (!whole) wholes[i][place] = plugin::truncated(own[i]);
    }
  }

  template <DType type>
  __forceinline__ void store_result(void* out, i64 at) const {
    typename Choose<is_real(type), float, i64>::Type results[spec.vector];
#pragma unroll
    for (int i = 0; i < spec.vector; ++i) {
      if constexpr (is_real(type)) results[i] = reals[i][steps - 1];
      if constexpr (!is_real(type))
        results[i] = type == DType::boolean ? reals[i][steps - 1] != 0 : wholes[i][steps - 1];
    }
    store<type>(out, at, results);
  }
};

extern "C" __global__ void __launch_bounds__(pointwise_most_threads)
    pointwise(PointwiseParams const __grid_constant__ p) {
  isa::await_earlier_grids();
  for (i64 number = i64{blockIdx.x} * blockDim.x + threadIdx.x; number < p.nest.total;
       number += i64{gridDim.x} * blockDim.x) {
    const Place at(p.nest, number);
    Square squares[steps];
    for_each_step<steps>([&](auto place) {
      constexpr Step step = spec.program.steps[place.value];
      if constexpr (is_turned(step)) {
#pragma unroll
        for (int i = 0; i < spec.vector; ++i)
          squares[place.value][i].template fetch<step.type>(p.tensors[step.value],
                                                            at.of[step.value] + i * p.steps[step.value]);
      }
    });
#pragma unroll
    for (int row = 0; row < spec.rows; ++row) {
      Values values;
      for_each_step<steps>([&](auto place) { values.compute_step<place.value>(p, at, squares[place.value], row); });
      values.store_result<spec.out>(p.tensors[pointwise_out], at.of[pointwise_out] + row * p.steps[pointwise_out]);
    }
  }
}

}  // namespace strop::gpu
