// Two-dimensional copies that convert on the way, and transpose in registers where the two sides' orders differ.

/// Each round sends the even lanes of a pair of rows to the first half of the rows, and the odd lanes to the second.
HWY_INLINE void transpose([[maybe_unused]] Vector (&square)[lanes]) {
#if HWY_TARGET != HWY_SCALAR
  STROP_UNROLL for (int round = 1; round < lanes; round *= 2) {
    Vector next[lanes];
    STROP_UNROLL for (int pair = 0; pair < lanes / 2; ++pair) {
      next[pair] = hn::ConcatEven(floats, square[2 * pair + 1], square[2 * pair]);
      next[lanes / 2 + pair] = hn::ConcatOdd(floats, square[2 * pair + 1], square[2 * pair]);
    }
    STROP_UNROLL for (int row = 0; row < lanes; ++row) square[row] = next[row];
  }
#endif
}

#if HWY_TARGET == HWY_AVX2
/// A shuffle between a vector's halves costs twice one within them, so the loads put the halves where they belong.
HWY_INLINE void load_transposed(const float* from, std::int64_t pitch, Vector (&square)[lanes]) {
  const hn::Half<decltype(floats)> half;
  STROP_UNROLL for (int first = 0; first < lanes; first += 4) {
    Vector rows[4];
    STROP_UNROLL for (int row = 0; row < 4; ++row) {
      rows[row] = hn::Combine(floats, hn::LoadU(half, from + (row + 4) * pitch + first),
                              hn::LoadU(half, from + row * pitch + first));
    }
    const Vector mixed[] = {hn::InterleaveLower(rows[0], rows[2]), hn::InterleaveLower(rows[1], rows[3]),
                            hn::InterleaveUpper(floats, rows[0], rows[2]),
                            hn::InterleaveUpper(floats, rows[1], rows[3])};
    STROP_UNROLL for (int at = 0; at < 4; at += 2) {
      square[first + at] = hn::InterleaveLower(mixed[at], mixed[at + 1]);
      square[first + at + 1] = hn::InterleaveUpper(floats, mixed[at], mixed[at + 1]);
    }
  }
}
#endif

template <DType from_type, DType to_type>
struct Copier {
  using From = const Element<from_type>;
  using To = Element<to_type>;

  static HWY_INLINE void line(From* from, To* to, std::int64_t count) {
    std::int64_t at = 0;
    for (; at + lanes <= count; at += lanes) store<to_type>(load<from_type>(from + at), to + at);
    if (at < count) store_first<to_type>(load_first<from_type>(from + at, count - at), to + at, count - at);
  }

  static HWY_INLINE void square(From* from, std::int64_t from_pitch, To* to, std::int64_t to_pitch) {
    Vector vectors[lanes];
#if HWY_TARGET == HWY_AVX2
    if constexpr (from_type == f32) {
      load_transposed(from, from_pitch, vectors);
    } else
#endif
    {
      STROP_UNROLL for (int at = 0; at < lanes; ++at) vectors[at] = load<from_type>(from + at * from_pitch);
      transpose(vectors);
    }
    STROP_UNROLL for (int row = 0; row < lanes; ++row) store<to_type>(vectors[row], to + row * to_pitch);
  }

  static HWY_NOINLINE void ragged_square(From* from, std::int64_t from_pitch, To* to, std::int64_t to_pitch, int rows,
                                         int columns) {
    HWY_ALIGN float staged[lanes * lanes] = {};
    for (int column = 0; column < columns; ++column)
      store(load_first<from_type>(from + column * from_pitch, rows), staged + column * lanes);
    Copier<f32, f32>::square(staged, lanes, staged, lanes);
    for (int row = 0; row < rows; ++row) store_first<to_type>(load(staged + row * lanes), to + row * to_pitch, columns);
  }

  /// An image's three planes become its pixels. Unless they fill whole vectors, some are written twice.
  static HWY_NOINLINE void colours(From* from, std::int64_t plane, float* to, std::int64_t pixels) {
    for (std::int64_t next = 0; next < pixels; next += lanes) {
      const std::int64_t at = smaller(next, pixels - lanes);
      hn::StoreInterleaved3(load<from_type>(from + at), load<from_type>(from + plane + at),
                            load<from_type>(from + 2 * plane + at), floats, to + 3 * at);
    }
  }

  static void run(const Plane<const void>& source, const Plane<void>& target, std::int64_t rows, std::int64_t columns) {
    const auto [from_row, from_column] = std::pair(source.row_step, source.column_step);
    const auto [to_row, to_column] = std::pair(target.row_step, target.column_step);
    From* const from = static_cast<From*>(source.data);
    To* const to = static_cast<To*>(target.data);
    if (to_column == 1 && from_column == 1) {
      for (std::int64_t row = 0; row < rows; ++row) line(from + row * from_row, to + row * to_row, columns);
    } else if (to_type == f32 && to_column == 1 && from_column == 0) {
      for (std::int64_t row = 0; row < rows; ++row) {
        const Vector value = splat(plugin::load_element(from_type, from, row * from_row));
        for (std::int64_t at = 0; at < columns; at += lanes)
          store_first<to_type>(value, to + row * to_row + at, smaller<std::int64_t>(lanes, columns - at));
      }
    } else if (to_column == 1 && from_row == 1 && columns == 3 && to_row == 3 && rows >= lanes && to_type == f32) {
      colours(from, from_column, static_cast<float*>(target.data), rows);
    } else if (to_column == 1 && from_row == 1) {
      for (std::int64_t column = 0; column < columns; column += lanes) {
        for (std::int64_t row = 0; row < rows; row += lanes) {
          From* const corner = from + column * from_column + row;
          if (row + lanes <= rows && column + lanes <= columns) {
            square(corner, from_column, to + row * to_row + column, to_row);
          } else {
            ragged_square(corner, from_column, to + row * to_row + column, to_row,
                          smaller<std::int64_t>(lanes, rows - row), smaller<std::int64_t>(lanes, columns - column));
          }
        }
      }
    } else {
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = 0; column < columns; ++column) {
          plugin::store_element(to_type, to, row * to_row + column * to_column,
                                plugin::load_element(from_type, from, row * from_row + column * from_column));
        }
      }
    }
  }
};

void copy(const Plane<const void>& from, const Plane<void>& to, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; is_fp8(to.type) && row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      plugin::store_element(
          to.type, to.data, row * to.row_step + column * to.column_step,
          plugin::load_element(from.type, from.data, row * from.row_step + column * from.column_step));
    }
  }
  if (is_fp8(to.type)) return;
  const auto widen = plugin::for_type(from.type, Copier<f32, f32>::run, Copier<f16, f32>::run, Copier<bf16, f32>::run);
  const auto run = plugin::for_type(to.type, widen, Copier<f32, f16>::run, Copier<f32, bf16>::run);
  run(from, to, rows, columns);
}
