#pragma once

#include <set>

#include "strop/space.hpp"

namespace strop::detail {

/// A config's index in its space.
using Point = std::size_t;

/// A space as a table: a row for each legal config, which holds the index of each parameter's value. The rows are
/// sorted.
struct Grid {
  using Cell = std::uint16_t;
  using Row = std::span<const Cell>;

  std::vector<Parameter> parameters{};
  std::vector<Cell> cells{};
  std::size_t size = 0;
  std::set<std::size_t> optional{};  ///< The parameters that some config lacks. It has the empty string for them.

  Row row(Point point) const { return {cells.data() + point * parameters.size(), parameters.size()}; }
  /// The first point whose row is not before this one; `size` if there is none.
  Point lower_bound(Row wanted) const;
  std::optional<Point> find(Row wanted) const;
  Config config(Row values) const;
};

}  // namespace strop::detail
