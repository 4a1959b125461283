// Clamps and exponentials. A series is a long chain of dependent steps, too long for a core to overlap with the next
// vector's by itself, so the busiest functions take a few vectors at once.

/// These instructions give their second operand if either is NaN.
inline constexpr bool extremes_keep_nan = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4;

HWY_INLINE Vector at_least(float low, Vector x) {
  return extremes_keep_nan ? hn::Max(splat(low), x) : hn::IfThenElse(hn::Lt(x, splat(low)), splat(low), x);
}

HWY_INLINE Vector at_most(float high, Vector x) {
  return extremes_keep_nan ? hn::Min(splat(high), x) : hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x);
}

/// exp(-x) for an x that is not negative, and 0 for NaN. It takes half the instructions of Highway's, which must serve
/// the whole range. Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits.
HWY_INLINE Vector decay(Vector x) {
  const hn::RebindToUnsigned<decltype(floats)> words;
  const Vector shifted = hn::MulAdd(x, splat(-1.44269504F), splat(0x1.8p23F + 127));
  const Vector exponent = hn::Sub(shifted, splat(0x1.8p23F + 127));
  const Vector rest = hn::MulAdd(exponent, splat(-2.12194440e-4F), hn::MulAdd(exponent, splat(0.693359375F), x));
  Vector series = splat(1.0F / 720);
  STROP_UNROLL for (const float term : {-1.0F / 120, 1.0F / 24, -1.0F / 6, 0.5F, -1.0F, 1.0F}) series =
      hn::MulAdd(series, rest, splat(term));
  const Vector power = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, shifted)));
  return hn::IfThenElseZero(hn::Lt(x, splat(87)), hn::Mul(series, power));
}

/// The highest power comes first.
template <int count, int terms>
HWY_INLINE void polynomial(const Vector (&x)[count], const float (&coefficients)[terms], Vector (&y)[count]) {
  STROP_UNROLL for (Vector& each : y) each = splat(coefficients[0]);
  STROP_UNROLL for (int term = 1; term < terms; ++term) {
    STROP_UNROLL for (int at = 0; at < count; ++at) y[at] = hn::MulAdd(y[at], x[at], splat(coefficients[term]));
  }
}

/// Replaces each x, which is not positive, by 2^x to 2e-7 of its value. That is 0 below -126.5, and NaN for NaN.
template <int count>
HWY_INLINE void raise_two(Vector (&x)[count]) {
  const hn::RebindToUnsigned<decltype(floats)> words;
  Vector whole[count];
  STROP_UNROLL for (int at = 0; at < count; ++at) {
    const Vector clamped = at_least(-127, x[at]);
    const Vector shifted = hn::Add(clamped, splat(0x1.8p23F + 127));
    whole[at] = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, shifted)));
    x[at] = hn::Sub(clamped, hn::Sub(shifted, splat(0x1.8p23F + 127)));
  }
  Vector fraction[count];
  polynomial(x, {1.32647288e-3F, 9.67151318e-3F, 5.55073374e-2F, 0.240222421F, 0.693146978F, 1}, fraction);
  STROP_UNROLL for (int at = 0; at < count; ++at) x[at] = hn::Mul(fraction[at], whole[at]);
}
