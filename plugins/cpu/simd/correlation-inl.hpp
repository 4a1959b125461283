// The weight gradient of a depthwise convolution: for each tap, the sum over pixels of x times dy. A vector holds
// adjacent channels, and the sums of one row of the filter stay in registers along a line of pixels.

template <int taps>
HWY_NOINLINE void correlate_taps(const LineCorrelation& line, std::int64_t first_tap) {
  // Pixels from `begin` to `end` have all these taps in the input, and need no test.
  const std::int64_t left = line.left + first_tap * line.dilation;
  const auto inside_from = [&](std::int64_t start) { return within(start, line.stride, line.pixels, line.width); };
  const std::int64_t begin = inside_from(left).begin;
  const std::int64_t end = larger(begin, inside_from(left + (taps - 1) * line.dilation).end());
  for (std::int64_t column = 0; column < line.vectors * lanes; column += lanes) {
    float* const totals = line.sums + first_tap * line.vectors * lanes + column;
    Vector sums[taps];
    STROP_UNROLL for (Vector& sum : sums) sum = splat(0);
    const auto add = [&](std::int64_t from, std::int64_t to, bool inside) STROP_INLINE_LAMBDA {
      for (std::int64_t pixel = from; pixel < to; ++pixel) {
        const Vector gradient = load(line.dy + pixel * line.dy_step + column);
        STROP_UNROLL for (int tap = 0; tap < taps; ++tap) {
          const std::int64_t at = left + pixel * line.stride + tap * line.dilation;
          const bool present = inside || (at >= 0 && at < line.width);
          sums[tap] = hn::MulAdd(present ? load(line.x + at * line.x_step + column) : splat(0), gradient, sums[tap]);
        }
      }
    };
    add(0, begin, false);
    add(begin, end, true);
    add(end, line.pixels, false);
    STROP_UNROLL for (int tap = 0; tap < taps; ++tap) {
      float* const total = totals + tap * line.vectors * lanes;
      store(hn::Add(load(total), sums[tap]), total);
    }
  }
}

void correlate(const LineCorrelation& whole) {
  constexpr std::array by_taps{correlate_taps<1>, correlate_taps<2>, correlate_taps<3>, correlate_taps<4>};
  const auto add = [&](const LineCorrelation& line) {
    for (std::int64_t tap = 0; tap < line.taps; tap += std::ssize(by_taps))
      by_taps[smaller(line.taps - tap, std::ssize(by_taps)) - 1](line, tap);
  };
  if (whole.pixels <= longest_chain) return add(whole);
  for (std::int64_t first = 0; first < whole.pixels; first += longest_chain) {
    LineCorrelation chain = whole;
    chain.dy += first * whole.dy_step;
    chain.left += first * whole.stride;
    chain.pixels = smaller(whole.pixels - first, longest_chain);
    add(chain);
  }
}
