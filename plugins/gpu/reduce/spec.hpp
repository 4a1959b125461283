#pragma once

#include "gpu/device/nest.hpp"

namespace strop::gpu {

enum class ReduceKind { sum, mean, min, max, norm, argmax };

struct ReduceSpec {
  static constexpr int threads = 256;
  static constexpr int unroll = 8;

  ReduceKind kind;
  DType x, y;
  bool across;  ///< Neighbours belong to different outputs, and not to one.
  int vector;
  int team;   ///< The threads that share a vector of outputs: a power of two.
  bool flat;  ///< The terms lie at even distances.
  bool split;
  bool long_run;

  constexpr int teams() const { return threads / team; }
  constexpr int outputs() const { return across ? vector : 1; }
  constexpr int state_bytes() const { return kind == ReduceKind::argmax ? 16 : 4; }
};

/// Both nests count vectors, where those run along them.
struct ReduceParams {
  const void* x;
  void* y;
  void* partials;
  i64 terms_in_part;
  i64 y_stride;  ///< Along a vector.
  Divisor parts;
  float share;  ///< One over the number of terms.
  Nest<2> kept;
  Nest<1> terms;
};

}  // namespace strop::gpu
