// The way out for kernels that fill their tiles with zeros which are no part of the sum. Such a zero turns a NaN or an
// infinity into a NaN in outputs that do not depend on it. So a kernel that finds a NaN among its sums drops them, and
// computes its share again by these plain loops. That comes after its main loop, and so costs that loop no registers.
#pragma once

#include "gpu/device/epilogue.cuh"
#include "gpu/shared/direct.cuh"

namespace strop::gpu {

__forceinline__ bool has_nan(float value) { return value != value; }

template <class Item, int count>
__forceinline__ bool has_nan(const Item (&items)[count]) {
  bool found = false;
#pragma unroll
  for (const Item& item : items) found |= has_nan(item);
  return found;
}

__forceinline__ bool has_nan(const Fragment& sums) { return has_nan(sums.at); }

template <int rows, int columns>
__forceinline__ bool has_nan(const Sums<rows, columns>& sums) {
  return has_nan(sums.fragments);
}

struct Point {
  int image, channel, row, column;

  __forceinline__ i64 in(const ImageStrides& strides) const { return offset(strides, image, channel, row, column); }
};

/// An element of an input, or a zero of its padding.
__forceinline__ float padded(const void* data, const ImageStrides& strides, Extent size, Point at) {
  const bool inside = static_cast<u32>(at.row) < static_cast<u32>(size.rows) &&
                      static_cast<u32>(at.column) < static_cast<u32>(size.columns);
  return inside ? load<spec.input>(data, at.in(strides)) : 0;
}

/// The sum over the window that starts at `corner`. `weight(row, column, channel)` gives the bits of a weight.
template <class Params, class Weight>
__forceinline__ float window_sum(const Params& p, Point corner, Extent taps, int channels, Weight weight) {
  float sum = 0;
#pragma unroll 1
  for (int row = 0; row < taps.rows; ++row) {
#pragma unroll 1
    for (int term = 0; term < taps.columns * channels; ++term) {
      const int column = term / channels;
      const Point at{corner.image, corner.channel + term % channels, corner.row + row * spec.dilation.rows,
                     corner.column + column * spec.dilation.columns};
      sum = fmaf(padded(p.x, p.x_strides, {p.height, p.width}, at),
                 to_float<spec.input>(weight(row, column, term % channels)), sum);
    }
  }
  return sum;
}

}  // namespace strop::gpu
