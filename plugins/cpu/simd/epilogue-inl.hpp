// What happens to a sum on its way to the output. A NaN passes through every step.

/// These instructions give their second operand if either is NaN.
inline constexpr bool extremes_keep_nan = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4;

HWY_INLINE Vector at_least(float low, Vector x) {
  return extremes_keep_nan ? hn::Max(splat(low), x) : hn::IfThenElse(hn::Lt(x, splat(low)), splat(low), x);
}

HWY_INLINE Vector at_most(float high, Vector x) {
  return extremes_keep_nan ? hn::Min(splat(high), x) : hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x);
}

/// Takes the bias out of the sink, if sums can start from it and so save an addition.
HWY_INLINE const float* take_bias(Sink& sink) {
  return sink.scale == nullptr ? std::exchange(sink.bias, nullptr) : nullptr;
}

/// Sends the first `count` rows of a register tile, whose corner is at this row and column, to the sink.
template <int rows, int vectors>
HWY_INLINE void drain_tile(Vector (&sums)[rows][vectors], const Sink& sink, std::int64_t first_row, std::int64_t column,
                           std::int64_t count = rows) {
  if (sink.scale != nullptr) {
    STROP_UNROLL for (int at = 0; at < vectors; ++at) {
      const Vector scale = load(sink.scale + column + at * lanes);
      STROP_UNROLL for (auto& row : sums) row[at] = hn::Mul(row[at], scale);
    }
  }
  if (sink.bias != nullptr) {
    STROP_UNROLL for (int at = 0; at < vectors; ++at) {
      const Vector bias = load(sink.bias + column + at * lanes);
      STROP_UNROLL for (auto& row : sums) row[at] = hn::Add(row[at], bias);
    }
  }
  if (sink.addend != nullptr) {
    const Vector beta = splat(sink.beta);
    const float* addend = sink.addend + first_row * sink.addend_pitch + column;
    STROP_UNROLL for (int row = 0; row < rows; ++row, addend = opaque(addend + sink.addend_pitch)) {
      if (row >= count) break;

      STROP_UNROLL for (int at = 0; at < vectors; ++at) {
        sums[row][at] = hn::MulAdd(beta, load(addend + at * lanes), sums[row][at]);
      }
    }
  }
  if (sink.activation != Activation::none) {
    STROP_UNROLL for (auto& row : sums) { STROP_UNROLL for (Vector& sum : row) sum = at_least(0, sum); }
  }
  if (sink.activation == Activation::relu6) {
    STROP_UNROLL for (auto& row : sums) { STROP_UNROLL for (Vector& sum : row) sum = at_most(6, sum); }
  }
  const std::int64_t pitch = sink.pitch;
  float* out = sink.out + first_row * pitch + column;
  STROP_UNROLL for (int row = 0; row < rows; ++row, out = opaque(out + pitch)) {
    if (row >= count) break;
    STROP_UNROLL for (int at = 0; at < vectors; ++at) store(sums[row][at], out + at * lanes);
  }
}

void drain(const Sink& given, std::int64_t rows, std::int64_t vectors) {
  const Sink sink = given;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < vectors * lanes; column += lanes) {
      Vector sum[1][1] = {{load(sink.out + row * sink.pitch + column)}};
      drain_tile(sum, sink, row, column);
    }
  }
}

/// exp(-x) for an x that is not negative.
HWY_INLINE Vector decay(Vector x) {
  const Vector limit = splat(87);
  return hn::IfThenElseZero(hn::Lt(x, limit), hn::Exp(floats, hn::Neg(hn::Min(x, limit))));
}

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

HWY_INLINE Vector activated(Activation activation, Vector x, float slope) {
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: return at_least(0, x);
    case Activation::relu6: return at_most(6, at_least(0, x));
    case Activation::leaky_relu: return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, splat(slope)), x);
    case Activation::hardswish: return hn::Mul(x, at_most(1, at_least(0, hn::MulAdd(x, splat(1.0F / 6), splat(0.5F)))));
    case Activation::sigmoid: return hn::IfThenElse(hn::IsNaN(x), x, logistic(x));
    case Activation::silu: return hn::Mul(x, logistic(x));
    case Activation::gelu: return hn::Mul(x, normal_below(x));
    case Activation::gelu_tanh:  // (1 + tanh(u)) / 2 is the logistic function of 2u.
      return hn::Mul(x, logistic(hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(0.07135481627F), splat(1.595769122F)))));
  }
  return x;
}

void activate(Activation activation, float slope, float* values, std::int64_t vectors) {
  for (float* at = values; at < values + vectors * lanes; at += lanes)
    store(activated(activation, load(at), slope), at);
}
