// What the streaming convolutions share: the order of their work, and the loop around a plane's products.
#pragma once

#include "gpu/shared/stream_output.cuh"
#include "gpu/shared/stream_prologue.cuh"

namespace strop::gpu {

/// A team's way through the planes of its tiles. With stacked taps it has one stretch of them, and starts each tile
/// some planes early. Without, neighbouring teams take neighbouring tiles, whose halos then meet in L2.
class Walk {
 public:
  TilePlace place{};  ///< Of the outputs that this plane finishes.

  __forceinline__ Walk(const StreamParams& p, int stream)
      : channel_(Slice(p).group * p.channel.input),
        next_(spec.stacked > 1 ? share(p, stream) : stream),
        end_(spec.stacked > 1 ? share(p, stream + 1) : p.work) {
    start(p);
  }

  __forceinline__ bool more() const { return left_ > 0; }
  __forceinline__ bool finishes() const { return spec.stacked == 1 || left_ <= planes_; }
  __forceinline__ bool enters() const { return spec.stacked == 1 || left_ == planes_; }

  __forceinline__ int input_plane(const StreamParams& p, int tap) const {
    return (place.plane + spec.stacked - 1) * spec.along.stride + tap * spec.along.dilation - p.walk.padding;
  }

  __forceinline__ StageCorner corner(const StreamParams& p, int part) const {
    const int tap = spec.along.count > 1 ? part / spec.channel_parts : 0;
    return {channel_ + (part - tap * spec.channel_parts) * spec.panels * spec.panel_channels,
            place.column * spec.across.stride - p.across.padding, place.row * spec.down.stride - p.down.padding,
            input_plane(p, tap), place.image};
  }

  __forceinline__ void advance(const StreamParams& p) {
    ++place.plane;
    left_ = spec.stacked > 1 ? left_ - 1 : 0;
    if (left_ == 0) start(p);
  }

 private:
  static __forceinline__ int share(const StreamParams& p, int stream) {
    return stream * (p.work / p.streams) + smaller(stream, p.work % p.streams);
  }

  __forceinline__ void start(const StreamParams& p) {
    if (next_ >= end_) return;
    Division digit{next_, 0};
    const auto take = [&digit](const Divisor& size) { return (digit = size.divide(digit.quotient)).remainder; };
    if constexpr (spec.stacked > 1) place.plane = take(p.planes);
    place.column = take(p.tiles_across) * spec.tile_width();
    place.row = take(p.tiles_down) * spec.tile_height();
    if constexpr (spec.stacked == 1) place.plane = take(p.planes);
    place.image = digit.quotient;
    planes_ = spec.stacked > 1 ? smaller(p.planes.value - place.plane, end_ - next_) : 1;
    next_ += spec.stacked > 1 ? planes_ : p.streams;
    left_ = planes_ + spec.stacked - 1;
    place.plane -= spec.stacked - 1;
  }

  int channel_;
  int next_, end_;
  int planes_ = 0, left_ = 0;
};

/// The same way stage by stage, for the loads that run ahead.
class Lookahead {
 public:
  __forceinline__ Lookahead(const StreamParams& p, int stream) : walk_(p, stream) {}

  __forceinline__ bool more() const { return walk_.more(); }

  __forceinline__ StageCorner corner(const StreamParams& p) const { return walk_.corner(p, part_); }

  __forceinline__ void advance(const StreamParams& p) {
    if (++part_ < spec.parts()) return;
    part_ = 0;
    walk_.advance(p);
  }

 private:
  Walk walk_;
  int part_ = 0;
};

__forceinline__ int stream_of(const StreamParams& p, int team) {
  const int blocks = p.streams / spec.teams;
  return team * blocks + p.slices.divide(blockIdx.x).quotient;
}

/// Runs a team, whose `engine` has the weights and the first stages on their way. That can `multiply` the next plane
/// into the sums, or `skip` it.
template <class Engine>
__forceinline__ void stream_planes(const StreamParams& p, Engine& engine, int team, int warp) {
  StreamOutput output(p, warp);
  const bool finite = are_finite(engine.await_weights());
  StreamSums sums = {};
#pragma unroll 1
  for (Walk walk(p, stream_of(p, team)); walk.more(); walk.advance(p)) {
#pragma unroll
    for (auto& strip : sums) {
#pragma unroll
      for (int j = 0; j < 2 * strip.own_columns; ++j) {
        const int from = j / 2 + spec.own_filters();
        strip(j % 2, j / 2) = from < spec.stacked * spec.own_filters() ? strip(j % 2, from) : 0;
      }
    }
    if (walk.enters()) output.enter(walk.place);
    if (walk.finishes()) output.open();
    // A plane of padding adds nothing, unless its zeros meet a weight that is not finite.
    if (spec.stacked > 1 && finite && static_cast<u32>(walk.input_plane(p, 0)) >= p.walk.input) {
      engine.skip();
    } else {
      engine.multiply(sums, walk);
    }
    if (walk.finishes()) output.write(walk.place, sums);
  }
}

}  // namespace strop::gpu
