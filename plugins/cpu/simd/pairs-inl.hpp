// Pairs of bf16 that are neighbours along the depth. They are moved as one f32, with the first in the low half.

inline constexpr hn::RebindToUnsigned<decltype(floats)> pair_words;

HWY_INLINE Vector first_of(Vector pairs) {
  return hn::BitCast(floats, hn::ShiftLeft<16>(hn::BitCast(pair_words, pairs)));
}

HWY_INLINE Vector second_of(Vector pairs) {
  return hn::BitCast(floats, hn::And(hn::BitCast(pair_words, pairs), hn::Set(pair_words, 0xffff0000)));
}

/// Where the instruction flushes nothing, both ways give the same bits.
template <Terms terms>
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sums) {
  if constexpr (terms == Terms::single) return hn::MulAdd(a, b, sums);
#if HWY_TARGET == HWY_AVX3
  if constexpr (terms == Terms::plain_pairs) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
  }
#endif
  return hn::MulAdd(first_of(a), first_of(b), hn::MulAdd(second_of(a), second_of(b), sums));
}

// Products of values from 2^-56 on are multiples of the smallest normal f32, and so are all their sums.
bool are_plain(const float* pairs, std::int64_t count) {
  constexpr std::uint32_t least = (127U - 56) << 23U;
  const auto below_size = [](Vector values) STROP_INLINE_LAMBDA {
    return hn::Sub(hn::BitCast(pair_words, hn::Abs(values)), hn::Set(pair_words, 1));
  };
  auto lowest = hn::Set(pair_words, least);
  for (std::int64_t at = 0; at < count; at += lanes) {
    const Vector some = at + lanes <= count ? load(pairs + at) : load_first(pairs + at, count - at);
    lowest = hn::Min(lowest, hn::Min(below_size(first_of(some)), below_size(second_of(some))));
  }
  return hn::AllFalse(pair_words, hn::Lt(lowest, hn::Set(pair_words, least - 1)));
}

void pair_rows(const float* from, float* to, std::int64_t pairs, std::int64_t pitch) {
  for (std::int64_t row = 0; row < pairs; ++row, from += pitch) {
    for (const float* const end = from + pitch; from != end; from += lanes, to += lanes) {
      const auto low = hn::ShiftRight<16>(hn::BitCast(pair_words, load(from)));
      store(hn::Or(hn::BitCast(floats, low), second_of(load(from + pitch))), to);
    }
  }
}

/// As a multiple of f32's speed. Intel's cores gain nothing by the instruction.
double pair_speed() {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512bf16")) return __builtin_cpu_is("amd") ? 2 : 0.8;
#endif
  return HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 ? 0.7 : 0;
}
