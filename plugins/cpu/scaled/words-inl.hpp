// The products of integers. `Part` is what a word is made of: i16, or with VNNI a byte.

inline constexpr hn::RebindToSigned<decltype(floats)> ints;
using Words = hn::Vec<decltype(ints)>;

inline constexpr int panel_vectors = many_registers ? 4 : 2;
inline constexpr int panel_width = panel_vectors * lanes;
inline constexpr int panel_rows = 6;
inline constexpr int dot_rows = 4;
inline constexpr int dot_columns = many_registers ? 4 : 2;

template <class Part>
inline constexpr int parts = sizeof(std::int32_t) / sizeof(Part);

template <class Part>
HWY_INLINE Words add_products(Words a, Words b, Words sums) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(Part) == 1) asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sizeof(Part) == 1 ? sums : hn::Add(sums, Words{_mm512_madd_epi16(a.raw, b.raw)});
#elif HWY_TARGET == HWY_AVX2
  // As one statement, since the compiler would otherwise start all products first, and run out of registers.
  Words product;
  if constexpr (sizeof(Part) == 1) asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
  if constexpr (sizeof(Part) == 2)
    asm("vpmaddwd %2, %3, %1; vpaddd %1, %0, %0" : "+x"(sums.raw), "=&x"(product.raw) : "xm"(a.raw), "x"(b.raw));
  return sums;
#elif HWY_TARGET == HWY_SSE4
  return hn::Add(sums, Words{_mm_madd_epi16(a.raw, b.raw)});
#else
  const auto low = [](Words pairs) STROP_INLINE_LAMBDA { return hn::ShiftRight<16>(hn::ShiftLeft<16>(pairs)); };
  return hn::Add(hn::Add(sums, hn::Mul(low(a), low(b))), hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)));
#endif
}

/// A stored byte, read without its sign after this change of its top bit, is this much more than its part.
struct ByteReading {
  unsigned flip;
  int excess;

  explicit ByteReading(const ByteLines& lines)
      : flip(lines.is_signed ? 128 : 0), excess(lines.shift + static_cast<int>(flip)) {}
  int operator()(std::uint8_t byte) const { return static_cast<int>(byte ^ flip) - excess; }
};

template <class Part>
void pack_lines(const ByteLines& from, std::int32_t* to, std::int64_t words, std::int32_t* totals) {
  const ByteReading read(from);
  const auto [depth, step] = std::pair(from.depth, from.depth_step);
  for (std::int64_t line = 0; line < from.lines; ++line) {
    const auto* __restrict const bytes = static_cast<const std::uint8_t*>(from.data) + line * from.line_step;
    auto* __restrict const own = reinterpret_cast<Part*>(to + line * words);
    if (step == 1) {
      for (std::int64_t k = 0; k < depth; ++k) own[k] = static_cast<Part>(read(bytes[k]));
    } else {
      for (std::int64_t k = 0; k < depth; ++k) own[k] = static_cast<Part>(read(bytes[k * step]));
    }
    std::fill(own + depth, own + words * parts<Part>, 0);
    if (totals == nullptr) continue;
    std::uint32_t total = 0;
    for (std::int64_t k = 0; k < depth; ++k) total += own[k];
    totals[line] = static_cast<std::int32_t>(total);
  }
}

template <class Part>
void pack_panel(const ByteLines& from, std::int32_t* __restrict to) {
  constexpr unsigned bits = 8 * sizeof(Part);
  const ByteReading read(from);
  const auto* __restrict const bytes = static_cast<const std::uint8_t*>(from.data);
  for (std::int64_t k = 0; k < from.depth; k += parts<Part>, to += panel_width) {
    std::array<std::int64_t, parts<Part>> starts;  // Beyond the depth, A's zeros hide any value.
    for (int part = 0; part < parts<Part>; ++part) starts[part] = std::min(k + part, from.depth - 1) * from.depth_step;
    const auto word = [&](std::int64_t line) STROP_INLINE_LAMBDA {
      std::uint32_t all = 0;
      for (unsigned part = 0; part < parts<Part>; ++part)
        all |= (static_cast<std::uint32_t>(read(bytes[starts[part] + line])) & ((1U << bits) - 1)) << part * bits;
      return static_cast<std::int32_t>(all);
    };
    if (from.lines == panel_width) {
      for (int line = 0; line < panel_width; ++line) to[line] = word(line);
    } else {
      for (int line = 0; line < panel_width; ++line) to[line] = line < from.lines ? word(line) : 0;
    }
  }
}

template <class Part, int rows>
HWY_NOINLINE void multiply_tile(const std::int32_t* a, std::int64_t pitch, const std::int32_t* b, std::int64_t words,
                                std::int32_t* out) {
  Words sums[rows][panel_vectors];
  const std::int32_t* lines[rows];
  STROP_UNROLL for (int row = 0; row < rows; ++row) {
    lines[row] = opaque(a + row * pitch);
    STROP_UNROLL for (Words& each : sums[row]) each = hn::Zero(ints);
  }
  for (std::int64_t k = 0; k < words; ++k, b += panel_width) {
    Words weights[panel_vectors];
    STROP_UNROLL for (int at = 0; at < panel_vectors; ++at) {
      weights[at] = hn::LoadU(ints, b + at * lanes);
      if (at * lanes % 16 == 0) __builtin_prefetch(b + at * lanes + 512);
    }
    STROP_UNROLL for (int row = 0; row < rows; ++row) {
      const Words factor = hn::Set(ints, lines[row][k]);
      STROP_UNROLL for (int at = 0; at < panel_vectors; ++at) sums[row][at] =
          add_products<Part>(factor, weights[at], sums[row][at]);
    }
  }
  STROP_UNROLL for (int at = 0; at < rows * panel_vectors; ++at)
      hn::StoreU(sums[at / panel_vectors][at % panel_vectors], ints, out + at * lanes);
}

/// Calls `visit(tile, first row)` for as few tiles of even height as cover the rows.
template <class Tile, std::size_t most, class Visit>
void for_each_tile(const std::array<Tile, most>& tiles, std::int64_t rows, Visit visit) {
  for (std::int64_t row = 0, left = ceil_div(rows, most); left > 0; --left) {
    const std::int64_t height = rows - row == left * std::ssize(tiles) ? std::ssize(tiles) : ceil_div(rows - row, left);
    visit(tiles[height - 1], row);
    row += height;
  }
}

template <class Part>
void multiply(const WordProduct& product, const std::int32_t* panel, std::int64_t words) {
  constexpr std::array tiles{multiply_tile<Part, 1>, multiply_tile<Part, 2>, multiply_tile<Part, 3>,
                             multiply_tile<Part, 4>, multiply_tile<Part, 5>, multiply_tile<Part, panel_rows>};
  for_each_tile(tiles, product.rows, [&](auto tile, std::int64_t row) {
    tile(product.a + row * product.words, product.words, panel, words, product.sums + row * panel_width);
  });
}

/// A vector of B's words, from its bytes.
template <class Part, class Byte>
HWY_INLINE Words load_words(const Byte* bytes) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(ints, static_cast<std::int32_t>(static_cast<std::uint16_t>(bytes[0]) |
                                                 static_cast<std::uint32_t>(bytes[1]) << 16U));
#else
  const hn::Repartition<std::make_signed_t<Part>, decltype(ints)> all;
  const auto stored = hn::LoadU(hn::Rebind<Byte, decltype(all)>(), bytes);
  if constexpr (sizeof(Part) == 2) return hn::BitCast(ints, hn::PromoteTo(all, stored));
  if constexpr (sizeof(Part) == 1)
    return std::is_signed_v<Byte> ? hn::BitCast(ints, stored)
                                  : hn::Xor(hn::BitCast(ints, stored), hn::Set(ints, -0x7f7f7f80));
#endif
}

/// A tile that reaches past the last line computes that one again.
template <class Part, class Byte, int rows>
HWY_NOINLINE void dot_tile(const WordProduct& product, std::int64_t first_row, const ByteLines& b,
                           std::int64_t first_line) {
  constexpr int span = lanes * parts<Part>;
  const std::int32_t* a = product.a + first_row * product.words;
  const std::int64_t pitch = product.words;
  const Byte* lines[dot_columns];
  Words sums[rows][dot_columns];
  STROP_UNROLL for (int line = 0; line < dot_columns; ++line) {
    lines[line] = static_cast<const Byte*>(b.data) + std::min(first_line + line, b.lines - 1) * b.line_step;
    STROP_UNROLL for (int row = 0; row < rows; ++row) sums[row][line] = hn::Zero(ints);
  }
  const auto step = [&](auto words_of) STROP_INLINE_LAMBDA {
    STROP_UNROLL for (int line = 0; line < dot_columns; ++line) {
      const Words weights = words_of(lines[line]);
      forget_memory();
      STROP_UNROLL for (int row = 0; row < rows; ++row) sums[row][line] =
          add_products<Part>(hn::LoadU(ints, a + row * pitch), weights, sums[row][line]);
    }
  };
  const std::int64_t ahead = dot_columns * b.line_step;
  std::int64_t k = 0;
  for (const std::int64_t whole = b.depth / span * span; k < whole; k += span, a += lanes) {
    step([k, ahead](const Byte* line) STROP_INLINE_LAMBDA {
      if constexpr (rows == 1 || span == 64)
        __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(line + k) + ahead));
      return load_words<Part>(line + k);
    });
  }
  if (k < b.depth) {
    Byte rests[dot_columns][span] = {};
    STROP_UNROLL for (int line = 0; line < dot_columns; ++line) {
      for (int at = 0; at < span; ++at) rests[line][at] = k + at < b.depth ? lines[line][k + at] : 0;
      lines[line] = rests[line];
    }
    step([](const Byte* line) STROP_INLINE_LAMBDA { return load_words<Part>(line); });
  }
  STROP_UNROLL for (int at = 0; at < rows * dot_columns; ++at) {
    if (const std::int64_t line = first_line + at % dot_columns; line < b.lines)
      product.sums[(first_row + at / dot_columns) * panel_width + line] =
          hn::GetLane(hn::SumOfLanes(ints, sums[at / dot_columns][at % dot_columns]));
  }
}

template <class Part, class Byte>
void dot_of(const WordProduct& product, const ByteLines& b) {
  constexpr std::array tiles{dot_tile<Part, Byte, 1>, dot_tile<Part, Byte, 2>, dot_tile<Part, Byte, 3>,
                             dot_tile<Part, Byte, dot_rows>};
  for (std::int64_t line = 0; line < b.lines; line += dot_columns)
    for_each_tile(tiles, product.rows, [&](auto tile, std::int64_t row) { tile(product, row, b, line); });
}

template <class Part>
WordKernels kernels_of() {
  return {parts<Part>,
          panel_width,
          pack_lines<Part>,
          pack_panel<Part>,
          multiply<Part>,
          [](const WordProduct& product, const ByteLines& b) {
            (b.is_signed ? dot_of<Part, std::int8_t> : dot_of<Part, std::uint8_t>)(product, b);
          }};
}

WordKernels word_kernels() {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  std::array<unsigned, 4> found{};
  __get_cpuid_count(7, HWY_TARGET == HWY_AVX3 ? 0 : 1, found.data(), &found[1], &found[2], &found[3]);
  if (((HWY_TARGET == HWY_AVX3 ? found[2] >> 11U : found[0] >> 4U) & 1U) != 0) return kernels_of<std::uint8_t>();
#endif
  return kernels_of<std::int16_t>();
}
