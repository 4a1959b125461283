#pragma once

#include "gpu/shared/direct.cuh"
#include "gpu/shared/strip_spec.hpp"

namespace strop::gpu {

inline constexpr int fragments = spec.fragments();
inline constexpr int octets = spec.octets();
inline constexpr int unit_slices = spec.unit_in() / 8;
constexpr Staging x_staging = spec.staging();

static_assert(spec.unit_out() % spec.warp_out == 0 && spec.block_out() % spec.unit_out() == 0 && spec.stages >= 2);

/// Whether a filter reads one of the 8 channels of its slices. That is the block diagonal, if groups are smaller.
constexpr bool same_group(u32 filter, u32 channel) {
  return channel / spec.group_in == filter % spec.unit_out() / spec.group_out;
}

/// One multiply-add, which is cheaper than moving a 64-bit address on.
template <class Element>
__forceinline__ Element* rows_on(Element* first, int rows, const ImageStrides& strides) {
  return reinterpret_cast<Element*>(reinterpret_cast<u64>(first) +
                                    i64{rows} * (strides.row * static_cast<int>(sizeof(Element))));
}

/// Where in a staged row of x this warp finds a slice of an output pixel's window. Beyond the last slice, it finds that
/// one again.
__forceinline__ int place_of_slice(int pixel, int slice) {
  const int unit = threadIdx.x / warp_size * spec.warp_out / spec.unit_out();
  const u32 within = smaller(slice, spec.slices() - 1);
  return x_staging.place(pixel * spec.stride.columns + within / unit_slices * spec.dilation.columns,
                         (unit * unit_slices + within % unit_slices) * 16);
}

/// The part of a line that a block reads.
struct Strip {
  int channel_block, first_column, first_row, rows;
};

/// One thread's part in filling a ring, a stage for each step down the strip.
template <const Staging& staging>
class Fetcher {
  static constexpr int per_pixel = staging.channels / 8;
  static constexpr int vectors = staging.row_vectors();
  static constexpr int loads = ceil_div(vectors, spec.threads());

 public:
  /// Has no rows.
  Fetcher() = default;

  __forceinline__ Fetcher(const Line& line, const Strip& strip, char* ring)
      : top_(strip.first_row), end_(smaller(line.height, larger(0, top_ + strip.rows))) {
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      const u32 vector = threadIdx.x + i * spec.threads();
      const int channel = strip.channel_block * staging.channels + vector % per_pixel * 8;
      const auto [image, padded] = line.pitch.divide(strip.first_column + vector / per_pixel);
      const int column = padded - line.left;
      valid_[i] =
          isa::kept_by_lane(image < line.images && static_cast<u32>(column) < line.width && channel < line.channels);
      from_[i] = isa::whole(static_cast<const u16*>(line.data) + offset(line.strides, image, 0, 0, column) + channel);
      to_[i] = isa::kept_by_lane(ring + staging.place(vector / per_pixel, vector % per_pixel * 16));
    }
  }

  /// Rows of padding are neither loaded nor multiplied.
  __forceinline__ bool has_row(int step, int row) const { return static_cast<u32>(y(step, row)) < end_; }

  /// The caller commits the copies.
  __forceinline__ void fetch(const ImageStrides& strides, int step, int stage) const {
#pragma unroll
    for (int row = 0; row < staging.stride.rows; ++row) {
#pragma unroll
      for (int i = 0; i < loads; ++i) {
        if (has_row(step, row) && (i < vectors / spec.threads() || threadIdx.x <= (vectors - 1) % spec.threads())) {
          isa::copy_async<16>(to_[i] + stage * staging.bytes() + row * staging.row_bytes(),
                              rows_on(from_[i], y(step, row), strides), valid_[i]);
        }
      }
    }
  }

 private:
  __forceinline__ int y(int step, int row) const { return top_ + step * staging.stride.rows + row; }

  int top_ = 0;
  u32 end_ = 0;
  const u16* from_[loads] = {};
  char* to_[loads] = {};
  bool valid_[loads] = {};
};

}  // namespace strop::gpu
