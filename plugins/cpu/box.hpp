// Boxes of four dimensions, and how a space is cut into them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "common/arithmetic.hpp"

namespace strop::cpu {

/// Sizes, places or steps, the outermost dimension first.
using Quad = std::array<std::int64_t, 4>;

inline std::int64_t volume(const Quad& size) { return size[0] * size[1] * size[2] * size[3]; }

inline std::int64_t dot(const Quad& place, const Quad& steps) {
  return place[0] * steps[0] + place[1] * steps[1] + place[2] * steps[2] + place[3] * steps[3];
}

/// The steps of a box whose points follow each other at this distance.
inline Quad packed_steps(const Quad& size, std::int64_t pitch) {
  return {size[1] * size[2] * size[3] * pitch, size[2] * size[3] * pitch, size[3] * pitch, pitch};
}

struct Range {
  std::int64_t begin;
  std::int64_t size;

  std::int64_t end() const { return begin + size; }
  bool operator==(const Range&) const = default;
};

/// The indices i for which `start + i * step` lies from 0 to below `size`, among those from 0 to below `count`.
inline Range within(std::int64_t start, std::int64_t step, std::int64_t count, std::int64_t size) {
  const auto reaching = [&](std::int64_t limit) {
    return limit <= start ? 0 : std::min(count, step == 1 ? limit - start : ceil_div(limit - start, step));
  };
  const std::int64_t begin = reaching(0);
  return {begin, reaching(size) - begin};
}

struct Box {
  Quad begin;
  Quad size;
};

/// The size of equal parts of `extent`, none above `limit`, in multiples of `unit`.
inline std::int64_t even_part(std::int64_t extent, std::int64_t limit, std::int64_t unit = 1) {
  const std::int64_t units = std::max<std::int64_t>(1, ceil_div(extent, unit));
  return ceil_div(units, ceil_div(units, std::max<std::int64_t>(1, limit / unit))) * unit;
}

/// A block of about `limit` points, and less than twice as many. It takes the inner dimensions whole, part of one more
/// and 1 of the rest, so that a block cut short by the edge lists its points as the start of a whole one does.
inline Quad block_of(const Quad& extent, std::int64_t limit) {
  Quad block{1, 1, 1, 1};
  for (int dim = 3; dim >= 0; --dim) {
    const std::int64_t parts = ceil_div(volume(block) * extent[dim], limit);
    if (parts > 0) block[dim] = ceil_div(extent[dim], parts);
    if (parts > 1) break;
  }
  return block;
}

/// The offset of each point of a box from its corner, in row-major order.
inline std::vector<std::int64_t> offsets_of(const Quad& size, const Quad& steps) {
  std::vector<std::int64_t> offsets;
  offsets.reserve(volume(size));
  for (Quad at{}; at[0] < size[0]; ++at[0]) {
    for (at[1] = 0; at[1] < size[1]; ++at[1]) {
      for (at[2] = 0; at[2] < size[2]; ++at[2]) {
        for (at[3] = 0; at[3] < size[3]; ++at[3]) offsets.push_back(dot(at, steps));
      }
    }
  }
  return offsets;
}

/// A space cut into blocks. An empty space has one, which is empty.
class Grid {
 public:
  Grid(const Quad& extent, const Quad& block) : extent_(extent), block_(block) {
    for (int dim = 0; dim < 4; ++dim) counts_[dim] = std::max<std::int64_t>(1, ceil_div(extent[dim], block[dim]));
  }

  std::int64_t count() const { return volume(counts_); }
  const Quad& block() const { return block_; }

  Box operator[](std::int64_t index) const {
    Box box{{}, extent_};
    for (int dim = 3; dim >= 0; --dim) {
      if (counts_[dim] == 1) continue;
      box.begin[dim] = index % counts_[dim] * block_[dim];
      box.size[dim] = std::min(block_[dim], extent_[dim] - box.begin[dim]);
      index /= counts_[dim];
    }
    return box;
  }

 private:
  Quad extent_;
  Quad block_;
  Quad counts_{};
};

}  // namespace strop::cpu
