// What happens to a sum on its way to the output. A NaN passes through every step.

/// Takes the bias out of the sink, if sums can start from it and so save an addition.
HWY_INLINE const float* take_bias(Sink& sink) {
  return sink.scale == nullptr ? std::exchange(sink.bias, nullptr) : nullptr;
}

/// Sends the first `count` rows of a register tile, whose corner is at this row and column, to the sink.
template <int rows, int vectors>
HWY_INLINE void drain_tile(Vector (&sums)[rows][vectors], const Sink& sink, std::int64_t first_row, std::int64_t column,
                           std::int64_t count = rows) {
  if (HWY_UNLIKELY(sink.scale != nullptr)) {
    STROP_UNROLL for (int at = 0; at < vectors; ++at) {
      const Vector scale = load(sink.scale + column + at * lanes);
      STROP_UNROLL for (auto& row : sums) row[at] = hn::Mul(row[at], scale);
    }
  }
  if (HWY_UNLIKELY(sink.bias != nullptr)) {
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
