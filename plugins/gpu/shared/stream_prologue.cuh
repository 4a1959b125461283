// What a streaming convolution can do to its input once it is staged: a norm's factor and shift, and an activation.
#pragma once

#include "gpu/device/program.cuh"

namespace strop::gpu {

/// The first element of a stage, in x. It may lie in the padding.
struct StageCorner {
  int channel, column, row, plane, image;
};

/// Rewrites a stage in place, but for its padding. Each thread of the team keeps to one vector of a panel's channels.
template <bool is_swizzled>
__forceinline__ void apply_prologue(const StreamParams& p, char* stage, const StageCorner& corner, u32 thread) {
  constexpr u32 vectors = spec.row_bytes() / 16;
  constexpr u32 at_once = spec.team_warps * warp_size / vectors;
  constexpr u32 pixels = spec.halo_height() * spec.halo_width();
  if (static_cast<u32>(corner.plane) >= p.walk.input) return;
  const float* const image = p.affine + i64{corner.image} * p.batch.affine + i64{corner.plane} * p.walk.affine +
                             i64{corner.row} * p.down.affine;
#pragma unroll 1
  for (int box = 0; box < spec.panels * spec.across.stride; ++box, stage += spec.phase_bytes()) {
    const int channel = corner.channel + box / spec.across.stride * spec.panel_channels + thread % vectors * 8;
    if (channel >= p.all_channels) break;
    float pairs[16];
    load<f32>(pairs, image, 2 * channel);
#pragma unroll 2
    for (u32 pixel = thread / vectors; pixel < pixels; pixel += at_once) {
      const u32 column = corner.column + pixel % spec.halo_width() * spec.across.stride + box % spec.across.stride;
      char* const at = stage + (is_swizzled ? swizzled(spec.row_bytes(), pixel, thread % vectors * 16)
                                            : pixel * spec.pixel_bytes + thread % vectors * 16);
      float values[8];
      load<spec.input>(values, at, 0);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        values[i] = apply<spec.activation>(fmaf(values[i], pairs[2 * i], pairs[2 * i + 1]), 0, 0);
      if (column < p.across.input && corner.row + pixel / spec.halo_width() < p.down.input)
        store<spec.input>(at, 0, values);
    }
  }
}

}  // namespace strop::gpu
