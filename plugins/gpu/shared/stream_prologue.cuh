// What a streaming convolution can do to its input once it is staged: a norm's factor and shift, and an activation.
#pragma once

#include "gpu/device/operands.cuh"

namespace strop::gpu {

/// The first element of a stage, in x. It may lie in the padding.
struct StageCorner {
  int channel, column, row, plane, image;
};

/// Rewrites `count` of a box's pixels that lie `apart`, but for the padding. All are loaded before any is stored.
template <bool is_swizzled, u32 count, u32 apart>
__forceinline__ void rewrite_pixels(const StreamParams& p, char* box, int first_column, int first_row, u32 first,
                                    int byte, const float (&pairs)[16]) {
  const auto place = [&](u32 pixel) {
    return box + (is_swizzled ? swizzled(spec.row_bytes(), pixel, byte) : pixel * spec.pixel_bytes + byte);
  };
  Held<8> held[count];
#pragma unroll
  for (u32 i = 0; i < count; ++i) held[i].template fetch<spec.input>(place(first + i * apart), 0);
#pragma unroll
  for (u32 i = 0; i < count; ++i) {
    const u32 pixel = first + i * apart;
    const bool inside = first_column + pixel % spec.halo_width() * spec.across.stride < p.across.input &&
                        first_row + pixel / spec.halo_width() < p.down.input;
    const auto value = [&](int j) {
      return apply<spec.activation>(fmaf(held[i].template at<spec.input>(j), pairs[2 * j], pairs[2 * j + 1]), 0, 0);
    };
    Vector<u32, 4> words;
#pragma unroll
    for (int j = 0; j < 4; ++j)
      words.at[j] = isa::pack<spec.input>(value(2 * j), value(2 * j + 1)) & (inside ? ~0U : 0);
    *reinterpret_cast<Vector<u32, 4>*>(place(pixel)) = words;
  }
}

/// Rewrites a stage in place. Each thread of the team keeps to one vector of a panel's channels.
template <bool is_swizzled>
__forceinline__ void apply_prologue(const StreamParams& p, char* stage, const StageCorner& corner, u32 thread) {
  constexpr u32 vectors = spec.row_bytes() / 16;
  constexpr u32 apart = spec.team_warps * warp_size / vectors;
  constexpr u32 pixels = spec.halo_height() * spec.halo_width();
  constexpr u32 batch = smaller(larger(pixels / apart, 1U), 4U);
  constexpr u32 batched = pixels / (batch * apart) * batch * apart;
  if (static_cast<u32>(corner.plane) >= p.walk.input) return;
  const float* const image = p.affine + i64{corner.image} * p.batch.affine + i64{corner.plane} * p.walk.affine +
                             i64{corner.row} * p.down.affine;
  const int byte = thread % vectors * 16;
#pragma unroll 1
  for (int box = 0; box < spec.panels * spec.across.stride; ++box, stage += spec.phase_bytes()) {
    const int channel = corner.channel + box / spec.across.stride * spec.panel_channels + byte / 2;
    const int column = corner.column + box % spec.across.stride;
    if (channel >= p.all_channels) break;
    float pairs[16];
    load<f32>(pairs, image, 2 * channel);
#pragma unroll 1
    for (int first = 0; first < static_cast<int>(batched); first += batch * apart)
      rewrite_pixels<is_swizzled, batch, apart>(p, stage, column, corner.row, first + thread / vectors, byte, pairs);
#pragma unroll 1
    for (u32 pixel = batched + thread / vectors; pixel < pixels; pixel += apart)
      rewrite_pixels<is_swizzled, 1, apart>(p, stage, column, corner.row, pixel, byte, pairs);
  }
}

}  // namespace strop::gpu
