// What a program means in a problem with `integers`. This header includes only what device code can share.
//
// A step is computed in 64-bit integers, which wrap around, if it needs integers or if it keeps them and reads nothing
// else. Any other is computed in f32. A value that is read as the other kind is rounded to f32, or truncated.
#pragma once

#include "strop/plugin/program.hpp"

namespace strop::plugin {

constexpr bool keeps_integers(Op op) {
  return (op >= Op::identity && op <= Op::abs) || (op >= Op::add && op <= Op::multiply) ||
         (op >= Op::minimum && op <= Op::select);
}

/// Whether a constant counts as an integer. From 2^24 on, it may be what another one was rounded to.
constexpr bool is_whole(float value) {
  return value > -0x1p24F && value < 0x1p24F && static_cast<float>(static_cast<int>(value)) == value &&
         __builtin_bit_cast(unsigned, value) != 1U << 31U;
}

/// The steps that are computed in integers. The leaves must have their types.
constexpr StepSet integer_steps(const Program& program) {
  StepSet computed = 0;
  StepSet whole = 0;  // Those, and comparisons of floats.
  for (int i = 0; i < program.size; ++i) {
    const Step& step = program.steps[i];
    const StepSet read = step.op == Op::select ? only(step.b) | only(step.c) : read_by(step);
    const bool integer = step.op == Op::constant ? is_whole(__builtin_bit_cast(float, step.value))
                         : arity(step.op) == 0
                             ? is_integer_type(step.type)
                             : step.op >= Op::to_integer || (keeps_integers(step.op) && (read & ~whole) == 0);
    if (integer) computed |= only(i);
    if (integer || compares(step.op)) whole |= only(i);
  }
  return computed;
}

/// Towards zero. What i64 cannot hold becomes its nearest value, and NaN becomes 0.
template <class Real>
constexpr long long truncated(Real value) {
  constexpr long long largest = 0x7fffffffffffffff;
  if (value >= Real{0x1p63}) return largest;
  return value >= Real{-0x1p63} ? static_cast<long long>(value) : value < 0 ? -largest - 1 : 0;
}

/// Any step but a leaf. `truth` is whether its first value, as it was before any truncation, is not 0. Division by zero
/// gives 0, and a remainder has the divisor's sign, as in NumPy.
constexpr long long integer_step(const Step& step, bool truth, long long a, long long b = 0, long long c = 0) {
  const auto x = static_cast<unsigned long long>(a);
  const auto y = static_cast<unsigned long long>(b);
  const auto negated = static_cast<long long>(0 - x);
  switch (step.op) {
    case Op::negate: return negated;
    case Op::abs: return a < 0 ? negated : a;
    case Op::add: return static_cast<long long>(x + y);
    case Op::subtract: return static_cast<long long>(x - y);
    case Op::multiply: return static_cast<long long>(x * y);
    case Op::minimum: return a < b ? a : b;
    case Op::maximum: return a < b ? b : a;
    case Op::less: return a < b ? 1 : 0;
    case Op::less_equal: return a <= b ? 1 : 0;
    case Op::equal: return a == b ? 1 : 0;
    case Op::select: return truth ? b : c;
    case Op::floor_divide:
    case Op::remainder: {
      if (b == 0 || b == -1) return b == -1 && step.op == Op::floor_divide ? negated : 0;
      const bool below = a % b != 0 && (a < 0) != (b < 0);
      return step.op == Op::floor_divide ? a / b - (below ? 1 : 0) : a % b + (below ? b : 0);
    }
    case Op::to_integer: {
      if (step.type == DType::boolean) return truth ? 1 : 0;
      const int dropped = 64 - info_of(step.type).bits;
      return info_of(step.type).kind == TypeKind::signed_integer ? static_cast<long long>(x << dropped) >> dropped
                                                                 : static_cast<long long>(x << dropped >> dropped);
    }
    default: return a;
  }
}

/// Calls `visit` with a value of the C++ type in which an integer type is stored.
template <class Visit>
constexpr auto with_integer_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::i8: return visit(static_cast<signed char>(0));
    case DType::i16: return visit(short{});
    case DType::u16: return visit(static_cast<unsigned short>(0));
    case DType::i32: return visit(0);
    case DType::u32: return visit(0U);
    case DType::i64: return visit(0LL);
    default: return visit(static_cast<unsigned char>(0));
  }
}

/// Any byte but 0 is true.
inline long long load_integer(DType dtype, const void* data, long long index) {
  const long long value =
      with_integer_type(dtype, [&](auto zero) -> long long { return static_cast<const decltype(zero)*>(data)[index]; });
  return dtype == DType::boolean && value != 0 ? 1 : value;
}

/// Keeps the low bits.
inline void store_integer(DType dtype, void* data, long long index, long long value) {
  with_integer_type(dtype,
                    [&](auto zero) { static_cast<decltype(zero)*>(data)[index] = static_cast<decltype(zero)>(value); });
}

}  // namespace strop::plugin
