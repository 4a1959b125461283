// Which element of an axis an index or a padded place stands for. Device code shares this header.
#pragma once

namespace strop::plugin {

/// A negative index counts from the end. Negative for one that is out of range.
constexpr long long position_of(long long index, long long size) {
  return index < 0 ? index + size : index < size ? index : -1;
}

enum class Border : char { constant, reflect, edge, wrap };

/// `place` counts from the axis's first element. Negative for a constant.
constexpr long long position_of(Border border, long long place, long long size) {
  if (place >= 0 && place < size) return place;
  if (border == Border::constant) return -1;
  if (border == Border::edge || size == 1) return place < 0 ? 0 : size - 1;
  const long long period = border == Border::wrap ? size : 2 * size - 2;
  place += place < 0 ? period : 0;
  if (place < 0 || place >= 2 * period) place = place % period + period;
  place -= place >= period ? period : 0;
  return place < size ? place : period - place;
}

}  // namespace strop::plugin
