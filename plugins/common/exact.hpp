// A program's steps by their definitions, in double precision, for the references of the host and the device.
#pragma once

#if !defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)
#include <cmath>
#endif

#include "common/arithmetic.hpp"
#include "strop/plugin/integers.hpp"
#include "strop/plugin/tolerance.hpp"

namespace strop {

inline constexpr int exact_rank = 16;

/// A reference takes its types and its program at run time, so that one binary serves many problems.
struct ExactTensor {
  void* data;         ///< Null if absent.
  float* magnitudes;  ///< Of an output, if a check wants them.
  DType dtype;
  long long strides[exact_rank];
};

struct ExactShape {
  long long sizes[exact_rank];
  int rank;

  /// Where the element lies that has this place in row-major order.
  long long offset(const ExactTensor& tensor, long long position) const {
    long long sum = 0;
    for (int dim = rank - 1; dim > 0; position /= sizes[dim--]) sum += position % sizes[dim] * tensor.strides[dim];
    return sum + position * tensor.strides[0];
  }
};

/// Stores an integer, and how far from it a correct kernel's may lie.
inline void write_integer(const ExactTensor& to, long long at, long long value, double doubt) {
  plugin::store_integer(to.dtype, to.data, at, value);
  if (to.magnitudes != nullptr) to.magnitudes[at] = static_cast<float>(doubt);
}

/// What every operation's definition starts with.
struct Items {
  long long items;
  long long terms;  ///< Of each.
  plugin::Tolerance tolerance;
  bool alone = false;  ///< A team cannot share an item.
};

inline double rounded_to(DType dtype, double x) {
  const double spacing = plugin::ulp(dtype, fabs(x));
  const double nearest = rint(x / spacing) * spacing;
  return fabs(nearest) > plugin::largest_finite(dtype) ? nearest * 0x1p1023 : nearest;
}

inline double saturated(DType dtype, double x) {
  return smaller(larger(x, -plugin::largest_finite(dtype)), plugin::largest_finite(dtype));
}

inline double exact(plugin::Op op, double a, double b = 0, double c = 0) {
  using plugin::Op;
  switch (op) {
    case Op::input:
    case Op::operand:
    case Op::vector:
    case Op::scalar:
    case Op::constant:
    case Op::to_integer:
    case Op::floor_divide:
    case Op::remainder:
    case Op::to_f32:
    case Op::identity: break;
    case Op::negate: return -a;
    case Op::abs: return fabs(a);
    case Op::sqrt: return sqrt(a);
    case Op::exp: return exp(a);
    case Op::log: return log(a);
    case Op::tanh: return tanh(a);
    case Op::erf: return erf(a);
    case Op::sin: return sin(a);
    case Op::cos: return cos(a);
    case Op::to_f16: return rounded_to(f16, a);
    case Op::to_bf16: return rounded_to(bf16, a);
    case Op::relu: return a < 0 ? 0 : a;
    case Op::relu6: return a < 0 ? 0 : a > 6 ? 6 : a;
    case Op::hardswish: return a * (a < -3 ? 0 : a > 3 ? 1 : (a + 3) / 6);
    case Op::sigmoid: return 1 / (1 + exp(-a));
    case Op::silu: return a * (1 / (1 + exp(-a)));
    case Op::gelu: return a / 2 * erfc(a * -0.70710678118654752);
    case Op::gelu_tanh: return a / 2 * (1 + tanh(0.79788456080286536 * (a + 0.044715 * a * a * a)));
    case Op::leaky_relu: return a < 0 ? a * b : a;
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::power: return pow(a, b);
    case Op::minimum: return a < b || a != a ? a : b;
    case Op::maximum: return a > b || a != a ? a : b;
    case Op::less: return a < b ? 1 : 0;
    case Op::less_equal: return a <= b ? 1 : 0;
    case Op::equal: return a == b ? 1 : 0;
    case Op::select: return a != 0 ? b : c;
  }
  return a;
}

/// A value, and the sum of the absolute values of its terms.
struct Sum {
  double value = 0;
  double magnitude = 0;

  void add(double left, double right = 1) {
    value += left * right;
    magnitude += fabs(left) * fabs(right);
  }
};

/// Adds a weight times a pixel that has passed a prologue. Near a tie a kernel may round that the other way.
inline void add_after_prologue(Sum& sum, double pixel, const float* affine, plugin::Op activation, DType dtype,
                               double weight, plugin::Tolerance tolerance) {
  const double value = exact(activation, pixel * affine[0] + affine[1]);
  // NOLINTNEXTLINE(performance-type-promotion-in-math-fn): the sum is in double, and NVRTC has no std::fabs.
  const double doubt = 0x1p-20 * (1 + fabs(pixel * affine[0]) + fabs(affine[1]));
  const double gap = rounded_to(dtype, value + doubt) - rounded_to(dtype, value - doubt);
  sum.add(rounded_to(dtype, value), weight);
  if (gap > 0 && tolerance.per_magnitude > 0) sum.magnitude += gap * fabs(weight) / tolerance.per_magnitude;
}

/// An exact value, and how far from it a correct kernel may be.
struct Bounded {
  static constexpr double anywhere = 0x1p100;

  double value = 0;
  double error = 0;

  bool may_be(double other) const { return error != 0 && fabs(value - other) <= error; }
};

inline Bounded bounded(plugin::Op op, Bounded a, Bounded b, Bounded c) {
  using plugin::Op;
  const double value = exact(op, a.value, b.value, c.value);
  if (op == Op::select) {
    return {value, a.may_be(0) ? fabs(b.value - c.value) + b.error + c.error : a.value != 0 ? b.error : c.error};
  }
  if (compares(op)) return {value, Bounded{a.value, a.error + b.error}.may_be(b.value) ? 1.0 : 0.0};
  if (op == Op::divide ? b.may_be(0) : (op == Op::log || op == Op::power) && a.may_be(0))
    return {value, Bounded::anywhere};
  if (op == Op::sin || op == Op::cos) return {value, smaller(a.error, 2.0) + 0x1p-20};

  // Over so short a range each step is as good as monotonic, so the worst case is at a corner.
  double error = 0;
  for (int corner = 0; corner < 2 * arity(op); ++corner) {
    const double moved = a.value + (corner % 2 == 0 ? a.error : -a.error);
    const double there = exact(op, op == Op::sqrt ? fabs(moved) : moved, b.value + (corner < 2 ? b.error : -b.error));
    error = larger(error, fabs(there - value));
  }
  const bool smooth = op == Op::erf || (op >= Op::hardswish && op <= Op::gelu_tanh);
  const bool rounds = op == Op::sqrt || (op >= Op::leaky_relu && op <= Op::divide);
  if (smooth) error += 0x1p-20 * (1 + fabs(value));
  if (op == Op::power || (op >= Op::exp && op <= Op::tanh)) error += 0x1p-20 * fabs(value) + 0x1p-126;
  if (rounds) error += 0x1p-21 * fabs(value) + 0x1p-126;
  return {value, smaller(error, Bounded::anywhere)};
}

/// `activation(gate) * value`, with what each factor's error can do to it.
inline Sum gated(plugin::Op activation, double slope, Sum gate, Sum value, plugin::Tolerance tolerance) {
  const double factor = exact(activation, gate.value, slope);
  const double most = fabs(value.value) + tolerance.per_magnitude * value.magnitude;
  return {factor * value.value,
          most * (gate.magnitude + (tolerance.absolute != 0 ? 1 : 0)) + fabs(factor) * value.magnitude};
}

/// With the magnitude that allows for the error. A result on the far side of a jump is rounded at its own size.
inline Sum as_sum(Bounded result, plugin::Tolerance tolerance) {
  return {result.value, tolerance.per_magnitude != 0 ? result.error * (1 + 0x1p-7) / tolerance.per_magnitude : 0};
}

/// Takes the result of an operation's formula through its program. `read(n)` gives the element of operand n.
template <class Read>
Sum through(const plugin::Program& program, Sum input, plugin::Tolerance tolerance, Read read) {
  using plugin::Op;
  if (program.empty()) return input;
  Bounded values[plugin::Program::most_steps];
  const bool finite = input.magnitude <= plugin::largest_finite(f32);
  values[0] = {input.value, finite ? tolerance.per_magnitude * input.magnitude + tolerance.absolute : 0};
  for (int i = 1; i < program.size; ++i) {
    const plugin::Step& step = program.steps[i];
    if (step.op == Op::operand) values[i].value = read(step.value);
    if (step.op == Op::constant) values[i].value = __builtin_bit_cast(float, step.value);
    if (arity(step.op) != 0) values[i] = bounded(step.op, values[step.a], values[step.b], values[step.c]);
  }
  return as_sum(values[program.size - 1], tolerance);
}

}  // namespace strop
