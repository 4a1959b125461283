// The steps of a program, each over a whole block. A NaN passes through all but the comparisons.

/// The activations that multiply x by a distribution function. For `sigmoid` and `erf` it gives that function alone,
/// the logistic or the normal one. Each is computed from its tail; the normal tail is 2 to the power of a polynomial,
/// which is fitted to 3e-8 and only falls.
template <int count>
HWY_INLINE void gate(plugin::Op op, Vector (&x)[count]) {
  using plugin::Op;
  constexpr float log2e = std::numbers::log2e_v<float>;
  Vector size[count];
  Vector tail[count];
  STROP_UNROLL for (int at = 0; at < count; ++at) size[at] = hn::Abs(x[at]);
  if (op == Op::gelu || op == Op::erf) {
    polynomial(size,
               {-1.71488506e-6F, 2.67413038e-5F, -1.30291679e-4F, -2.60546975e-4F, 7.20781412e-3F, -5.25824243e-2F,
                -0.459184985F, -1.1511072F, -1},
               tail);
  } else if (op == Op::gelu_tanh) {  // (1 + tanh(u)) / 2 is the logistic function of 2u.
    STROP_UNROLL for (int at = 0; at < count; ++at) {
      const Vector square = hn::Mul(x[at], x[at]);
      tail[at] = hn::Mul(size[at], hn::MulAdd(square, splat(-0.07135481627F * log2e), splat(-1.595769122F * log2e)));
    }
  } else {
    STROP_UNROLL for (int at = 0; at < count; ++at) tail[at] = hn::Mul(size[at], splat(-log2e));
  }
  raise_two(tail);
  STROP_UNROLL for (int at = 0; at < count; ++at) {
    if (op != Op::gelu && op != Op::erf) tail[at] = hn::Div(tail[at], hn::Add(splat(1), tail[at]));
    const Vector open = hn::IfThenElse(hn::Lt(x[at], splat(0)), tail[at], hn::Sub(splat(1), tail[at]));
    x[at] = op == Op::sigmoid || op == Op::erf ? open : hn::Mul(x[at], open);
  }
}

HWY_INLINE Vector gated(plugin::Op op, Vector x) {
  Vector one[1] = {x};
  gate(op, one);
  return one[0];
}

/// A function of the C library, one lane at a time.
HWY_NOINLINE Vector by_lanes(float (*function)(float, float), Vector a, Vector b) {
  float first[lanes];
  float second[lanes];
  store(a, first), store(b, second);
  std::ranges::transform(first, second, first, function);
  return load(first);
}

/// Highway's functions hold over a part of the range, and the C library's take the rest.
HWY_NOINLINE Vector transcendental(plugin::Op op, Vector x) {
  const auto within = [x](float low, float high, auto fast, float (*slow)(float, float)) STROP_INLINE_LAMBDA {
    const auto inside = hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high)));
    const Vector result = fast(hn::IfThenElse(inside, x, splat(1)));
    return hn::AllTrue(floats, inside) ? result : hn::IfThenElse(inside, result, by_lanes(slow, x, x));
  };
#define STROP_WITHIN(low, high, fast, slow)                                        \
  within(                                                                          \
      low, high, [](Vector v) STROP_INLINE_LAMBDA { return hn::fast(floats, v); }, \
      [](float v, float) { return std::slow(v); })
  if (op == plugin::Op::exp) return STROP_WITHIN(-87, 88, Exp, exp);
  if (op == plugin::Op::log) return STROP_WITHIN(0x1p-126F, 0x1p127F, Log, log);
  if (op == plugin::Op::tanh) return STROP_WITHIN(-40, 40, Tanh, tanh);
  return op == plugin::Op::sin ? STROP_WITHIN(-8192, 8192, Sin, sin) : STROP_WITHIN(-8192, 8192, Cos, cos);
#undef STROP_WITHIN
}

/// Near 0, where the normal distribution's formula would cancel, by the start of the series.
HWY_INLINE Vector error_function(Vector x) {
  const Vector square = hn::Mul(x, x);
  Vector series = splat(-8.54832702e-4F);
  for (const float term : {5.22397763e-3F, -2.68661706e-2F, 0.112837917F, -0.376126389F, 1.12837917F})
    series = hn::MulAdd(series, square, splat(term));
  const Vector far = hn::MulSub(splat(2), gated(plugin::Op::erf, hn::Mul(x, splat(1.41421356F))), splat(1));
  return hn::IfThenElse(hn::Gt(square, splat(0.25F)), far, hn::Mul(series, x));
}

template <DType type>
HWY_INLINE Vector rounded(Vector x) {
  Element<type> narrow[lanes];
  store<type>(x, narrow);
  return load<type>(narrow);
}

HWY_INLINE Vector step_of(plugin::Op op, Vector a, Vector b, Vector c) {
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
    case Op::negate: return hn::Neg(a);
    case Op::abs: return hn::Abs(a);
    case Op::sqrt: return lanes > 1 ? hn::Sqrt(a) : splat(std::sqrt(hn::GetLane(a)));  // Highway's scalar is a guess.
    case Op::exp:
    case Op::log:
    case Op::tanh:
    case Op::sin:
    case Op::cos: return transcendental(op, a);
    case Op::erf: return error_function(a);
    case Op::to_f16: return rounded<f16>(a);
    case Op::to_bf16: return rounded<bf16>(a);
    case Op::relu: return at_least(0, a);
    case Op::relu6: return at_most(6, at_least(0, a));
    case Op::hardswish: return hn::Mul(a, at_most(1, at_least(0, hn::MulAdd(a, splat(1.0F / 6), splat(0.5F)))));
    case Op::sigmoid:
    case Op::silu:
    case Op::gelu:
    case Op::gelu_tanh: return gated(op, a);
    case Op::leaky_relu: return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
    case Op::add: return hn::Add(a, b);
    case Op::subtract: return hn::Sub(a, b);
    case Op::multiply: return hn::Mul(a, b);
    case Op::divide: return hn::Div(a, b);
    case Op::power: return by_lanes([](float base, float exponent) { return std::pow(base, exponent); }, a, b);
    case Op::minimum: return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
    case Op::maximum: return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
    case Op::less: return hn::IfThenElseZero(hn::Lt(a, b), splat(1));
    case Op::less_equal: return hn::IfThenElseZero(hn::Le(a, b), splat(1));
    case Op::equal: return hn::IfThenElseZero(hn::Eq(a, b), splat(1));
    case Op::select: return hn::IfThenElse(hn::Eq(a, splat(0)), c, b);
  }
  return a;
}

/// Four vectors at a time: of four rows while there are as many, and then of one.
template <plugin::Op op>
HWY_NOINLINE void gate_block(const Block from, const Block to, std::int64_t rows, std::int64_t vectors) {
  constexpr int count = 4;
  const auto some = [](const float* x, std::int64_t x_step, float* y, std::int64_t y_step) STROP_INLINE_LAMBDA {
    Vector values[count];
    STROP_UNROLL for (int at = 0; at < count; ++at) values[at] = load(x + at * x_step);
    gate(op, values);
    STROP_UNROLL for (int at = 0; at < count; ++at) store(values[at], y + at * y_step);
  };
  const std::int64_t end = vectors * lanes;
  std::int64_t row = 0;
  for (; row + count <= rows; row += count) {
    for (std::int64_t at = 0; at < end; at += lanes) some(from.at(row, at), from.pitch, to.at(row, at), to.pitch);
  }
  for (; row < rows; ++row) {
    std::int64_t at = 0;
    for (; at + count * lanes <= end; at += count * lanes)
      some(from.at(row, at), from.step * lanes, to.at(row, at), to.step * lanes);
    for (; at < end; at += lanes) store(gated(op, load(from.at(row, at))), to.at(row, at));
  }
}

void apply(plugin::Op op, const std::array<Block, 3>& from, const Block& to, std::int64_t rows, std::int64_t vectors) {
  const auto [a, b, c] = from;
  const Block out = to;
  const auto sweep = [&, a = a, b = b, c = c](plugin::Op known) STROP_INLINE_LAMBDA {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t at = 0; at < vectors * lanes; at += lanes)
        store(step_of(known, load(a.at(row, at)), load(b.at(row, at)), load(c.at(row, at))), out.at(row, at));
    }
  };
  // These cost less than choosing them would, or are common enough that they get loops of their own.
  if (op == plugin::Op::add) return sweep(plugin::Op::add);
  if (op == plugin::Op::multiply) return sweep(plugin::Op::multiply);
  if (op == plugin::Op::relu) return sweep(plugin::Op::relu);
  if (op == plugin::Op::hardswish) return sweep(plugin::Op::hardswish);
  if (op == plugin::Op::silu) return gate_block<plugin::Op::silu>(a, out, rows, vectors);
  if (op == plugin::Op::gelu) return gate_block<plugin::Op::gelu>(a, out, rows, vectors);
  if (op == plugin::Op::gelu_tanh) return gate_block<plugin::Op::gelu_tanh>(a, out, rows, vectors);
  sweep(op);
}
