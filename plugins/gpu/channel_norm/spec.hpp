#pragma once

#include "gpu/shared/norm_spec.hpp"
#include "strop/plugin/statistics.hpp"

namespace strop::gpu {

struct ChannelNormSpec {
  NormFormula formula;
  int threads;
  int unroll;    ///< The pixels that a thread has in flight.
  int together;  ///< So many neighbours of a vector are always in one group.
  int team;      ///< The threads that merge a group's statistics: a power of two.
  u32 steady;    ///< A bit for each input that is the same at every pixel.
  bool split;    ///< Several blocks share an image's pixels.
  bool long_run;
  int cell;       ///< The channels in each of the statistics that it is given; 0 without any.
  bool affine;    ///< It writes each channel's factor and shift, in place of the result...
  bool weighted;  ///< ...and the first has a weight in it.

  constexpr int statistics() const { return formula.vector / together; }
  /// Those of each thread, and then those of each warp.
  constexpr int partials() const { return threads * statistics() + threads / warp_size; }
};

/// A slab is some whole groups.
struct ChannelNormParams {
  NormData data;
  i64 pixels, pixels_in_part;
  Divisor parts, slabs, slab_vectors;
  Divisor group_statistics;  ///< A group's channels, over `together`.
  int groups, slab_groups;
  int rows;     ///< The pixels that a block takes side by side.
  float share;  ///< One over the size of a set.
  i64 image_strides[norm_tensors], pixel_strides[norm_tensors];
};

}  // namespace strop::gpu
