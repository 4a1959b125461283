// A streaming convolution's way from sums to the output. Each lane stores runs of channels straight from its registers.
#pragma once

#include "gpu/device/epilogue.cuh"
#include "gpu/device/operands.cuh"
#include "gpu/shared/stream_weights.cuh"

namespace strop::gpu {

using StreamSums = Sums<16, spec.columns()>[spec.strips];

/// A tile's first output.
struct TilePlace {
  int column, row, plane, image;
};

/// One of the 16 pixels that a warp of a team has in its first strip.
struct StripPixel {
  int column, row;

  __forceinline__ StripPixel(int warp, int line) {
    const int pixel = warp % 4 * 16 + line;
    column = warp / 4 * spec.strips * spec.strip_width() + pixel % spec.strip_width();
    row = pixel / spec.strip_width();
  }
};

class StreamOutput {
  using Steps = Epilogue<spec.epilogue>;
  static constexpr int width = spec.out_vector;
  static constexpr int vectors = spec.own_filters() / width;
  static constexpr int rows = Fragment::own_rows;

 public:
  __forceinline__ StreamOutput(const StreamParams& p, int warp) : p_(p), pixel_(warp, Fragment::row(0)) {
    const Slice slice(p);
    const int first = slice.first + Fragment::lane_in_row() * spec.run();
    filters_left_ = p.channel.output - first;
    channel_ = slice.group * p.channel.output + first;
#pragma unroll
    for (int own = 0; own < spec.own_filters(); ++own)
      channels_[own] = Steps{p.epilogue}.channel(channel_ + smaller(spec.filter(0, own), filters_left_ - 1));
  }

  /// Before the first plane that a tile finishes.
  __forceinline__ void enter(const TilePlace& tile) {
    out_ = offset<&StreamAxis::out>(tile) + channel_ * channel_stride<&StreamAxis::out>();
    addend_ = offset<&StreamAxis::addend>(tile) + channel_ * channel_stride<&StreamAxis::addend>();
    columns_left_ = p_.across.output - tile.column - pixel_.column;
    rows_left_ = p_.down.output - tile.row - pixel_.row;
  }

  /// Before a plane's products, under which the addend arrives.
  __forceinline__ void open() {
    if (!Steps{p_.epilogue}.reads_addend()) return;
    for_each_vector<&StreamAxis::addend>(addend_, [&](int strip, int i, int own, i64 at, bool valid) {
      if (valid) addends_[strip][i][own / width].template fetch<spec.epilogue.addend>(p_.epilogue.addend, at);
    });
  }

  /// The first place of the sums is then free.
  __forceinline__ void write(const TilePlace& tile, StreamSums& sums) {
    for_each_vector<&StreamAxis::out>(out_, [&](int strip, int i, int own, i64 at, bool valid) {
      float values[width];
#pragma unroll
      for (int j = 0; j < width; ++j) {
        const float addend = addends_[strip][i][own / width].template at<spec.epilogue.addend>(j);
        values[j] = Steps{p_.epilogue}.finish(sums[strip](i, own + j), channels_[own + j], addend);
        if constexpr (spec.cell != 0) sums[strip](i, own + j) = values[j];
      }
      if (valid) store_whole<spec.epilogue.out, Steps::rectify>(p_.epilogue.out, at, values);
    });
#pragma unroll
    for (int strip = 0; spec.cell != 0 && strip < spec.strips; ++strip)
      summarise<larger(spec.cell, 1)>(tile, sums[strip], strip);
  }

 private:
  template <i64 StreamAxis::*stride>
  __forceinline__ i64 offset(const TilePlace& tile) const {
    return tile.image * (p_.batch.*stride) + tile.plane * (p_.walk.*stride) + tile.row * (p_.down.*stride) +
           tile.column * (p_.across.*stride) + (pixel_.row * (p_.down.*stride) + pixel_.column * (p_.across.*stride));
  }

  template <i64 StreamAxis::*stride>
  __forceinline__ i64 channel_stride() const {
    return width > 1 ? 1 : p_.channel.*stride;
  }

  /// Moves `first` on to the next plane.
  template <i64 StreamAxis::*stride, class Visit>
  __forceinline__ void for_each_vector(i64& first, Visit visit) const {
#pragma unroll
    for (int pixel = 0; pixel < spec.strips * rows; ++pixel) {
      const int strip = pixel / rows, i = pixel % rows;
      const int across = strip * spec.strip_width() + (spec.square ? 0 : 8 * i), down = spec.square ? i : 0;
      const bool inside = across < columns_left_ && down < rows_left_;
      const i64 start = first + across * (p_.across.*stride) + down * (p_.down.*stride);
#pragma unroll
      for (int own = 0; own < spec.own_filters(); own += width) {
        const int filter = spec.filter(0, own);
        visit(strip, i, own, start + filter * channel_stride<stride>(), inside && filter < filters_left_);
      }
    }
    first += p_.walk.*stride;
  }

  /// A warp's pixels of a strip are one run. Squares are taken around its first value, so that little cancels.
  template <int cell>
  __forceinline__ void summarise(const TilePlace& tile, const Sums<16, spec.columns()>& values, int strip) const {
    constexpr float count = 16 * cell;
    const int across = strip * spec.strip_width();
    const bool writes = lane() < Fragment::lanes_in_row && across < columns_left_;
    const i64 first = (offset<&StreamAxis::pixels>(tile) + across) / 16 * p_.cells + channel_ / cell;
    const auto rounded = [&](int i, int own) {
      const float value = Steps::rectify ? isa::at_least(values(i, own), 0) : values(i, own);
      return apply < spec.epilogue.out == f16 ? Op::to_f16
             : spec.epilogue.out == bf16      ? Op::to_bf16
                                              : Op::identity > (value, 0, 0);
    };
#pragma unroll
    for (int own = 0; own < spec.own_filters(); own += cell) {
      const float pivot = isa::shuffle(rounded(0, own), Fragment::lane_in_row());
      float sum = 0, squares = 0;
#pragma unroll
      for (int j = 0; j < rows * cell; ++j) {
        const float distance = rounded(j % rows, own + j / rows) - pivot;
        sum += distance, squares = fmaf(distance, distance, squares);
      }
      const float shift = reduce_lanes<warp_size, Fragment::lanes_in_row>(sum) / count;
      const float variance = fmaf(-shift, shift, reduce_lanes<warp_size, Fragment::lanes_in_row>(squares) / count);
      const float pair[] = {pivot + shift, isa::fast_root(fabsf(variance))};
      if (writes && spec.filter(0, own) < filters_left_)
        store<f32>(p_.statistics, 2 * (first + spec.filter(0, own) / cell), pair);
    }
  }

  const StreamParams& p_;
  StripPixel pixel_;
  int channel_, filters_left_;
  int columns_left_ = 0, rows_left_ = 0;
  i64 out_ = 0, addend_ = 0;
  Steps::Channel channels_[spec.own_filters()];
  Held<width> addends_[spec.strips][rows][vectors] = {};
};

}  // namespace strop::gpu
