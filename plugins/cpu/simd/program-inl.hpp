// The steps of a program, each over a whole block. A NaN passes through all but the comparisons.

/// A NaN gives a number.
HWY_INLINE Vector logistic(Vector x) {
  const Vector small = decay(hn::Abs(x));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(splat(1), small));
}

/// The normal distribution function, to 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vector normal_below(Vector x) {
  const Vector z = hn::Mul(hn::Abs(x), splat(0.70710678F));
  const Vector t = hn::Div(splat(1), hn::MulAdd(splat(0.3275911F), z, splat(1)));
  Vector series = splat(1.061405429F);
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0.0F})
    series = hn::MulAdd(series, t, splat(term));
  const Vector tail = hn::Mul(hn::Mul(series, splat(0.5F)), decay(hn::Mul(z, z)));
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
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
  const Vector far = hn::MulSub(splat(2), normal_below(hn::Mul(x, splat(1.41421356F))), splat(1));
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
    case Op::sigmoid: return hn::IfThenElse(hn::IsNaN(a), a, logistic(a));
    case Op::silu: return hn::Mul(a, logistic(a));
    case Op::gelu: return hn::Mul(a, normal_below(a));
    case Op::gelu_tanh:  // (1 + tanh(u)) / 2 is the logistic function of 2u.
      return hn::Mul(a, logistic(hn::Mul(a, hn::MulAdd(hn::Mul(a, a), splat(0.07135481627F), splat(1.595769122F)))));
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
  if (op == plugin::Op::silu) return sweep(plugin::Op::silu);
  sweep(op);
}
