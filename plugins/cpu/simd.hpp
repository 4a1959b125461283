// The vector code, built for several instruction sets; the best one that the machine has is chosen at run time.
#pragma once

#include <cstdint>
#include <string>

namespace strop::cpu {

/// The register tile is this many rows by two vectors.
inline constexpr int tile_rows = 6;

/// `sums += a * b`, for whole register tiles.
struct BlockProduct {
  const float* a;  ///< Row-major, `depth` wide.
  const float* b;  ///< Panels of one tile's width, each `depth` rows deep and `panel_stride` apart.
  float* sums;     ///< Row-major, `columns` wide.
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t panel_stride;
};

struct Simd {
  std::string name;
  int lanes;
  void (*multiply)(const BlockProduct&);

  int tile_columns() const { return 2 * lanes; }
};

const Simd& simd();

}  // namespace strop::cpu
