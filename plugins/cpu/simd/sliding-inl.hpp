// Depthwise and small-group convolution with any filter. A vector holds adjacent channels of one pixel, and a tile is a
// few pixels of one line. Each input is loaded once for all the taps of a slide, and the padding is skipped.
//
// In a group of g channels, lane i of the r-th sum collects what channel i gives to filter (i + r) mod g. So inputs are
// never shuffled: the sums are, by Horner's rule, from the highest rotation down.

/// The shuffle that moves each lane `by` places up within its group, around the end.
HWY_INLINE auto rotation(int group, int by) {
  std::int32_t sources[lanes];
  for (int lane = 0; lane < lanes; ++lane) sources[lane] = (lane & -group) + ((lane - by) & (group - 1));
  return hn::SetTableIndices(floats, sources);
}

/// Bit j is set if `begin <= j < end`, for j below `span`.
HWY_INLINE std::uint32_t bits_between(std::int64_t begin, std::int64_t end, std::int64_t span) {
  const auto below = [span](std::int64_t limit) {
    return (std::uint64_t{1} << std::clamp<std::int64_t>(limit, 0, span)) - 1;
  };
  return below(end) & ~below(begin);
}

/// With `chained`, the sums move to totals in memory before they get too long.
template <int taps, bool chained>
HWY_NOINLINE void slide_along(const SlidingLine& line, const ChannelWeights& weights, const Sink& sink) {
  constexpr int pixels = 8;
  constexpr int span = pixels + taps - 1;
  const auto one_up = rotation(weights.group, 1);
  const std::int64_t step = line.step;
  for (std::int64_t first = 0; first < line.pixels; first += pixels) {
    for (std::int64_t vector = 0; vector < weights.vectors; ++vector) {
      Vector sums[pixels][1];
      STROP_UNROLL for (auto& sum : sums) sum[0] = splat(0);
      Vector totals[pixels];
      STROP_UNROLL for (Vector& total : totals) total = splat(0);
      std::int64_t terms = 0;
      for (int turn = weights.group - 1;; --turn) {
        for (const Slide& slide : line.slides) {
          terms += taps;
          if (chained && terms > longest_chain) {
            STROP_UNROLL for (int pixel = 0; pixel < pixels; ++pixel) {
              totals[pixel] = hn::Add(totals[pixel], sums[pixel][0]);
              sums[pixel][0] = splat(0);
            }
            terms = taps;
          }
          const std::uint32_t present = bits_between(slide.begin - first, slide.end - first, span);
          const float* const w = weights.data + vector * weights.pitch + slide.w + turn * lanes;
          Vector factors[taps];
          STROP_UNROLL for (int tap = 0; tap < taps; ++tap) factors[tap] = load(w + tap * lanes);
          std::int64_t at = slide.x + first * step + vector * lanes;
          STROP_UNROLL for (int element = 0; element < span; ++element, at = opaque(at + step)) {
            if (HWY_UNLIKELY((present >> element & 1U) == 0)) continue;
            const Vector input = load(line.x + at);
            STROP_UNROLL for (int tap = 0; tap < taps; ++tap) {
              const int pixel = element - tap;
              if (pixel >= 0 && pixel < pixels) sums[pixel][0] = hn::MulAdd(input, factors[tap], sums[pixel][0]);
            }
          }
        }
        if (turn == 0) break;
        STROP_UNROLL for (auto& sum : sums) sum[0] = hn::TableLookupLanes(sum[0], one_up);
        for (int pixel = 0; chained && pixel < pixels; ++pixel)
          totals[pixel] = hn::TableLookupLanes(totals[pixel], one_up);
      }
      STROP_UNROLL for (int pixel = 0; chained && pixel < pixels; ++pixel) sums[pixel][0] =
          hn::Add(sums[pixel][0], totals[pixel]);
      drain_tile(sums, sink, first, vector * lanes, line.pixels - first);
    }
  }
}

void slide(const SlidingLine& line, const ChannelWeights& weights, const Sink& sink) {
  constexpr std::array brief{slide_along<1, false>, slide_along<3, false>, slide_along<5, false>,
                             slide_along<7, false>};
  constexpr std::array chained{slide_along<1, true>, slide_along<3, true>, slide_along<5, true>, slide_along<7, true>};
  const std::int64_t terms = std::ssize(line.slides) * line.taps * weights.group;
  (terms <= longest_chain ? brief : chained)[line.taps / 2](line, weights, sink);
}
