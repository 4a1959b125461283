#pragma once

#include "gpu/device/nest.hpp"
#include "gpu/shared/norm_spec.hpp"

namespace strop::gpu {

struct RowNormSpec {
  NormFormula formula;
  int team;       ///< The threads that share a row: a power of two.
  int held;       ///< The vectors that each has of a chunk.
  bool resident;  ///< A set is one chunk, so it is read once.
  bool split;     ///< Several teams share a set.
  bool long_run;
  bool early;  ///< The weights are loaded with x, which saves a wait but takes registers.
  bool flat;   ///< The rows lie at even distances.
  bool whole;  ///< A row is a whole number of chunks.
  /// The neighbouring threads whose vectors share a scale of y; 0 if the whole row shares one.
  int scale_lanes;

  constexpr int threads() const { return larger(team, 128); }
  constexpr int teams() const { return threads() / team; }
  constexpr int chunk() const { return team * held * formula.vector; }
  constexpr int shared_bytes() const { return threads() / warp_size * static_cast<int>(sizeof(Partial)); }
};

struct RowNormParams {
  NormData data;
  i64 sets, columns, rows_in_set, chunks_in_row, chunks_in_part;
  Divisor parts;
  float share;  ///< One over the size of a set.
  DType inverse_deviation_type;
  i64 column_strides[norm_tensors];
  Nest<norm_tensors> rows;
};

}  // namespace strop::gpu
