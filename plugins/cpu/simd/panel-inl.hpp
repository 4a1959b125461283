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

/// What differs between the tiles of a panel.
struct Tile {
  std::int64_t first_row;
  const float* start;  ///< The sums' first values.
  std::int64_t start_pitch;
  std::int64_t ahead;  ///< How far from each row of B to prefetch.
};

// One tile for each call: with a loop around it, the compiler would spill the rows' addresses to keep that loop's.
template <int rows, int vectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& panel, const Sink& sink, const Tile& tile) {
  // A narrow tile has too few multiplications to hide the loop's own instructions.
  constexpr int unroll = vectors == 1 ? 4 : 1;
  Vector sums[rows][vectors];
  const float* a[rows];
  const float* start = tile.start;
  STROP_UNROLL for (int row = 0; row < rows; ++row, start += tile.start_pitch) {
    a[row] = opaque(panel.a + panel.rows[tile.first_row + row]);
    STROP_UNROLL for (int at = 0; at < vectors; ++at) sums[row][at] = load(start + at * lanes);
  }
  const float* b = panel.b;
  const auto step = [&](std::int64_t k) STROP_INLINE_LAMBDA {
    __builtin_prefetch(b + tile.ahead, 0, 2);
    Vector weights[vectors];
    STROP_UNROLL for (int at = 0; at < vectors; ++at) weights[at] = load(b + at * lanes);
    STROP_UNROLL for (int row = 0; row < rows; ++row) {
      const Vector factor = splat(a[row][k]);
      STROP_UNROLL for (int at = 0; at < vectors; ++at) sums[row][at] = hn::MulAdd(factor, weights[at], sums[row][at]);
    }
    b = opaque(b + panel.b_pitch);
  };
  for (std::int64_t k : panel.runs) {
    const std::int64_t end = k + panel.run_length;
    for (; unroll > 1 && k + unroll <= end; k = opaque(k + unroll)) {
      STROP_UNROLL for (int more = 0; more < unroll; ++more) step(k + more);
    }
    for (; k != end; k = opaque(k + 1)) step(k);
  }
  drain_tile(sums, sink, tile.first_row, 0);
}

using MultiplyTile = decltype(&multiply_tile<1, 1>);

template <std::size_t index>
constexpr MultiplyTile tile_kernel() {
  constexpr int vectors = index / tile_rows[0] + 1;
  return multiply_tile<smaller<int>(index % tile_rows[0] + 1, tile_rows[vectors - 1]), vectors>;
}

/// By vectors, then rows.
template <std::size_t... index>
constexpr std::array<MultiplyTile, sizeof...(index)> tile_kernels(std::index_sequence<index...> /*all*/) {
  return {tile_kernel<index>()...};
}

// Tiles differ by one row at most, since a low one would wait for its loads. The first few fetch the next panel.
void multiply(const PanelProduct& panel, const Sink& given) {
  static constexpr auto kernels = tile_kernels(std::make_index_sequence<tile_rows.size() * tile_rows[0]>());
  alignas(sizeof(Vector)) static constexpr float zeros[tile_rows.size() * lanes] = {};
  const MultiplyTile* by_rows = &kernels[(panel.vectors - 1) * tile_rows[0]];
  const auto count = static_cast<int>(panel.rows.size());
  const int tiles = ceil_div(count, tile_rows[panel.vectors - 1]);
  const auto [least_rows, taller] = std::pair(count / tiles, count % tiles);

  Sink sink = given;
  Tile tile{0, panel.carried, panel.vectors * lanes, 0};
  if (panel.carried == nullptr) {
    const float* const bias = take_bias(sink);
    tile = {0, bias != nullptr ? bias : zeros, 0, 0};
  }
  for (int index = 0; index < tiles; ++index) {
    const int rows = least_rows + (index < taller ? 1 : 0);
    tile.ahead = index < panel.vectors ? panel.next_b - panel.b + index * lanes : 0;
    by_rows[rows - 1](panel, sink, tile);
    tile.first_row += rows;
    tile.start += rows * tile.start_pitch;
  }
}
