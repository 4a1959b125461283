// The statistics that a convolution can hand to a group norm, so that this reads its tensor only once. Device code
// shares this header.
//
// They are f32, and have the shape N, runs, cells, 2. A run is some neighbouring pixels in row-major order, and a cell
// is 1, 2, 4 or 8 neighbouring channels. Each pair is the mean and the standard deviation of a cell over a run.
#pragma once

namespace strop::plugin {

inline constexpr int pixels_in_run = 16;
inline constexpr int widest_cell = 8;

}  // namespace strop::plugin
