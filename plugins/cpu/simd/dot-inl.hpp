// The skinny GEMM kernel. Vectors run along the depth, so B is read where it lies, once; the lanes are added at the
// end.

inline constexpr int dot_rows = many_registers ? 4 : 3;
inline constexpr int dot_columns = many_registers ? 6 : 4;

template <DType type, int rows>
HWY_NOINLINE void dot_tile(const DotProducts& block, const Sink& sink, std::int64_t first_row,
                           std::int64_t first_column) {
  const auto columns = smaller<std::int64_t>(dot_columns, block.columns - first_column);
  const float* const a = block.a + first_row * block.a_pitch;
  const Element<type>* b[dot_columns];
  STROP_UNROLL for (int column = 0; column < dot_columns; ++column) {
    // A tile that reaches past the last column computes that one again.
    b[column] = static_cast<const Element<type>*>(block.b) +
                (first_column + smaller<std::int64_t>(column, columns - 1)) * block.b_pitch;
  }
  const std::int64_t whole = block.depth / lanes * lanes;
  float totals[rows][dot_columns];
  double earlier[rows][dot_columns];  // The sums of the chains so far, if there are several.
  for (std::int64_t first = 0;; first += longest_chain * lanes) {
    Vector sums[rows][dot_columns];
    STROP_UNROLL for (int at = 0; at < rows * dot_columns; ++at) sums[at / dot_columns][at % dot_columns] = splat(0);
    for (std::int64_t k = first, end = smaller(whole, first + longest_chain * lanes); k < end; k += lanes) {
      Vector inputs[rows];
      STROP_UNROLL for (int row = 0; row < rows; ++row) inputs[row] = load(a + row * block.a_pitch + k);
      STROP_UNROLL for (int column = 0; column < dot_columns; ++column) {
        const Vector weights = load<type>(b[column] + k);
        STROP_UNROLL for (int row = 0; row < rows; ++row) sums[row][column] =
            hn::MulAdd(inputs[row], weights, sums[row][column]);
      }
    }
    STROP_UNROLL for (int at = 0; at < rows * dot_columns; ++at) {
      totals[at / dot_columns][at % dot_columns] =
          hn::GetLane(hn::SumOfLanes(floats, sums[at / dot_columns][at % dot_columns]));
    }
    if (whole <= longest_chain * lanes) break;
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < dot_columns; ++column) {
        earlier[row][column] = (first == 0 ? 0 : earlier[row][column]) + totals[row][column];
        totals[row][column] = static_cast<float>(earlier[row][column]);
      }
    }
    if (whole <= first + longest_chain * lanes) break;
  }
  for (int row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      float total = totals[row][column];
      for (std::int64_t k = whole; k < block.depth; ++k)
        total += a[row * block.a_pitch + k] * plugin::load_element(type, b[column], k);
      sink.out[(first_row + row) * sink.pitch + first_column + column] = total;
    }
  }
}

template <DType type>
void dot_block(const DotProducts& block, const Sink& sink) {
  for (std::int64_t column = 0; column < block.columns; column += dot_columns) {
    std::int64_t row = 0;
    for (; row + dot_rows <= block.rows; row += dot_rows) dot_tile<type, dot_rows>(block, sink, row, column);
    for (; row < block.rows; ++row) dot_tile<type, 1>(block, sink, row, column);
  }
}

void dot(const DotProducts& block, const Sink& sink) {
  plugin::for_type(block.b_type, dot_block<f32>, dot_block<f16>, dot_block<bf16>)(block, sink);
}
