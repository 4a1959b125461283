// The GEMM kernel. A tile of sums stays in registers; each step of the depth loads one row of B's panel and multiplies
// it by one element of each row of A, which is read where it lies.

/// Beyond 8 rows, their addresses would not fit into registers.
inline constexpr auto tile_rows = [] {
  if constexpr (many_registers) {
    return std::array{8, 8, 8, 6};
  } else {
    return std::array{8, 6, 4};
  }
}();

/// A narrow tile has too few multiplications to hide the loop's own instructions. Wide ones lose by unrolling.
constexpr int steps_at_once(int vectors) {
  return lanes <= 4 ? 1 : vectors == 1 ? 4 : vectors == 2 && many_registers ? 2 : 1;
}

inline constexpr int cache_line = 64;

/// A panel's work, at its next tile.
struct Cursor {
  PanelProduct panel;
  Sink sink;
  const std::int64_t* rows;
  const float* start;  ///< The first values of each row's sums.
  /// The next panel is prefetched at an even pace, over all the tiles. In a burst, memory could not keep up.
  std::uintptr_t ahead;
  std::uintptr_t pace;
  std::int64_t tiles_left = 0;
};

template <int rows, int vectors>
HWY_INLINE void add_tile(Vector (&sums)[rows][vectors], const float* more) {
  STROP_UNROLL for (int at = 0; at < rows * vectors; ++at) {
    sums[at / vectors][at % vectors] = hn::Add(sums[at / vectors][at % vectors], load(more + at * lanes));
  }
}

/// Rows that lie far apart are beyond the core's own prefetchers. This moves on to the next tile's.
template <int rows, int vectors>
HWY_INLINE void prefetch_tile(Block& far) {
  if (far.data == nullptr) return;
  STROP_UNROLL for (int row = 0; row < rows; ++row, far.data = opaque(far.data + far.pitch)) {
    STROP_UNROLL for (int column = vectors * lanes - 1; column >= 0; column -= cache_line / sizeof(float))
        __builtin_prefetch(far.data + column);
  }
}

template <Terms kind, int rows, int vectors>
HWY_INLINE void multiply_tile(Cursor& cursor) {
  constexpr std::int64_t longest = longest_chain / (kind == Terms::single ? 1 : 2);
  constexpr int unroll = steps_at_once(vectors);
  const PanelProduct& panel = cursor.panel;
  Vector sums[rows][vectors];
  const float* a[rows];
  STROP_UNROLL for (int row = 0; row < rows; ++row) {
    a[row] = opaque(panel.a + cursor.rows[row]);
    STROP_UNROLL for (int at = 0; at < vectors; ++at) sums[row][at] = load(cursor.start + at * lanes);
  }
  STROP_UNROLL for (Block& far : cursor.sink.far) prefetch_tile<rows, vectors>(far);
  std::uintptr_t ahead = cursor.ahead;
  const auto step = [&](std::int64_t k, const float* b) STROP_INLINE_LAMBDA {
    Vector weights[vectors];
    STROP_UNROLL for (int at = 0; at < vectors; ++at) weights[at] = load(b + at * lanes);
    STROP_UNROLL for (int row = 0; row < rows; ++row) {
      const Vector factor = splat(a[row][k]);
      STROP_UNROLL for (int at = 0; at < vectors; ++at) sums[row][at] =
          multiply_add<kind>(factor, weights[at], sums[row][at]);
    }
  };
  const float* b = panel.b;
  const std::int64_t b_pitch = vectors == tile_rows.size() ? panel.b_pitch : vectors * lanes;
  float chains[rows * vectors * lanes];  // The sums of those that have ended.
  std::int64_t terms = 0;
  bool chained = false;
  for (std::int64_t k : panel.runs) {
    for (std::int64_t left = panel.run_length; left > 0; left -= longest) {
      const std::int64_t length = smaller(left, longest);
      terms += length;
      if (HWY_UNLIKELY(terms > longest)) {
        if (std::exchange(chained, true)) add_tile(sums, opaque(+chains));
        STROP_UNROLL for (int at = 0; at < rows * vectors; ++at) {
          store(sums[at / vectors][at % vectors], chains + at * lanes);
          sums[at / vectors][at % vectors] = splat(0);
        }
        terms = length;
      }
      for (const std::int64_t end = k + (length & -unroll); k != end; k = opaque(k + unroll)) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT(performance-no-int-to-ptr)
        ahead += cursor.pace;
        STROP_UNROLL for (int more = 0; more < unroll; ++more) step(k + more, b + more * b_pitch);
        b = opaque(b + unroll * b_pitch);
      }
      for (const std::int64_t end = k + (length & (unroll - 1)); k != end; k = opaque(k + 1), b += b_pitch) step(k, b);
    }
  }
  cursor.ahead = ahead;
  forget_memory();
  if (HWY_UNLIKELY(chained)) add_tile(sums, opaque(+chains));
  if (HWY_UNLIKELY(panel.carried != nullptr)) add_tile(sums, panel.carried);
  drain_tile(sums, cursor.sink, 0, 0);
}

template <Terms kind, int rows, int vectors>
HWY_NOINLINE void multiply_tiles(Cursor& cursor) {
  for (; cursor.tiles_left > 0; --cursor.tiles_left) {
    forget_memory();
    multiply_tile<kind, rows, vectors>(cursor);
    cursor.rows += rows;
    if (cursor.panel.carried != nullptr) cursor.panel.carried += rows * vectors * lanes;
    cursor.sink.out += rows * cursor.sink.pitch;
    if (cursor.sink.addend != nullptr) cursor.sink.addend += rows * cursor.sink.addend_pitch;
  }
}

using MultiplyTiles = decltype(&multiply_tiles<Terms::single, 1, 1>);

/// Pairs that must be taken apart are rare, and need the registers.
constexpr int most_rows(Terms kind, int vectors) { return kind == Terms::pairs ? 2 : tile_rows[vectors - 1]; }

template <Terms kind, std::size_t index>
constexpr MultiplyTiles tile_kernel() {
  constexpr int vectors = index / tile_rows[0] + 1;
  return multiply_tiles<kind, smaller<int>(index % tile_rows[0] + 1, most_rows(kind, vectors)), vectors>;
}

/// By vectors, then rows.
template <Terms kind, std::size_t... index>
constexpr std::array<MultiplyTiles, sizeof...(index)> tile_kernels(std::index_sequence<index...> /*all*/) {
  return {tile_kernel<kind, index>()...};
}

// Tiles differ by one row at most, since a low one would wait for its loads.
template <Terms kind>
void multiply_terms(const PanelProduct& panel, const Sink& sink) {
  static constexpr auto kernels = tile_kernels<kind>(std::make_index_sequence<tile_rows.size() * tile_rows[0]>());
  alignas(sizeof(Vector)) static constexpr float zeros[tile_rows.size() * lanes] = {};
  const MultiplyTiles* by_rows = &kernels[(panel.vectors - 1) * tile_rows[0]];
  const auto count = static_cast<int>(panel.rows.size());
  const int tiles = ceil_div(count, most_rows(kind, panel.vectors));

  const int bytes = panel.next_b == panel.b ? 0 : panel.vectors * steps_at_once(panel.vectors) * sizeof(Vector);
  Cursor cursor{panel,
                sink,
                panel.rows.data(),
                zeros,
                reinterpret_cast<std::uintptr_t>(panel.next_b),
                static_cast<std::uintptr_t>(smaller(cache_line, ceil_div(bytes, tiles)))};
  if (const float* const bias = panel.carried == nullptr ? take_bias(cursor.sink) : nullptr) cursor.start = bias;
  cursor.tiles_left = count % tiles;
  if (cursor.tiles_left != 0) by_rows[count / tiles](cursor);
  cursor.tiles_left = tiles - count % tiles;
  by_rows[count / tiles - 1](cursor);
}

void multiply(const PanelProduct& panel, const Sink& sink) {
  if (panel.terms == Terms::single) return multiply_terms<Terms::single>(panel, sink);
#if HWY_TARGET == HWY_AVX3
  if (panel.terms == Terms::plain_pairs) return multiply_terms<Terms::plain_pairs>(panel, sink);
#endif
  multiply_terms<Terms::pairs>(panel, sink);
}
