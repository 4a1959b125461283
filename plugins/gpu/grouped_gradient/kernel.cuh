// The weight gradient of depthwise and small-group convolution on tensor cores, with pixels as the depth.
//
//   x  --cp.async--> a ring of rows --ldmatrix--> 16 channels or taps x 16 pixels ----+
//   dy --cp.async--> a ring of rows --ldmatrix--> the last rows, 16 pixels x 8 filters --mma--> sums --> workspace
//
// A warp owns a few filters and keeps the sums of all their taps in registers. Each row of x is loaded once for each
// filter column, and meets another row of dy for each filter row. Where groups are smaller than 8, only the block
// diagonal of the sums is wanted. A second kernel adds the blocks' sums in order.
//
// Between images and between pieces, x meets zeros in place of dy. They matter where x is not finite: see plain.cuh.
#include "gpu/device/slices.cuh"
#include "gpu/shared/plain.cuh"
#include "gpu/shared/strip.cuh"

namespace strop::gpu {

constexpr Staging dy_staging = spec.dy_staging();
inline constexpr int dy_ring = spec.stages * x_staging.bytes();  ///< Where it starts in shared memory.
inline constexpr int lag = spec.open_rows() - 1;

/// Fills both rings. A block's rows may run over several tiles, and the rings never drain between those pieces. Each
/// ends with `lag` steps that have no dy, so that no x meets the dy of another piece.
class Feeder {
  static constexpr int step_bits = spec.stride.rows + 1;
  using Bits = typename Choose<spec.stages * step_bits <= 32, u32, u64>::Type;

 public:
  __forceinline__ Feeder(const GroupedGradientParams& p, int slice, int channel_block, char* rings)
      : p_(p),
        rings_(rings),
        channel_block_(channel_block),
        next_(slice * p.block_rows),
        end_(smaller(next_ + p.block_rows, p.rows)) {
    const int pieces = p.out_height.divide(end_ - 1).quotient - p.out_height.divide(next_).quotient + 1;
    steps_ = end_ - next_ + pieces * lag;
    start_piece();
  }

  __forceinline__ int steps() const { return steps_; }

  /// Fetches the next step, or nothing after the last.
  __forceinline__ void fetch(int stage) {
    x_.fetch(p_.x.strides, step_, stage);
    dy_.fetch(p_.dy.strides, step_, stage);
    isa::commit_copies();
    fetched_ <<= step_bits;
    if (dy_.has_row(step_, 0)) fetched_ |= 1U << spec.stride.rows;
#pragma unroll
    for (int row = 0; row < spec.stride.rows; ++row) {
      if (x_.has_row(step_, row)) fetched_ |= 1U << row;
    }
    if (++step_ == piece_steps_ && next_ < end_) start_piece();
  }

  /// These two describe the oldest stage of the rings.
  __forceinline__ bool has_x(int row) const { return (fetched_ >> ((spec.stages - 1) * step_bits + row) & 1) != 0; }
  __forceinline__ bool has_dy() const { return has_x(spec.stride.rows); }

 private:
  __forceinline__ void start_piece() {
    const auto [tile, first_row] = p_.out_height.divide(next_);
    const int rows = smaller(end_ - next_, p_.out_height.value - first_row);
    const int column = tile * spec.columns;
    x_ = {p_.x,
          {channel_block_, column * spec.stride.columns, first_row * spec.stride.rows - p_.top, spec.rows_in(rows)},
          rings_};
    dy_ = {p_.dy, {channel_block_, column, first_row, rows}, rings_ + dy_ring};
    next_ += rows;
    step_ = 0;
    piece_steps_ = rows + lag;
  }

  const GroupedGradientParams& p_;
  char* rings_;
  int channel_block_;
  int next_, end_;  ///< The rows that no piece has begun.
  int steps_;
  int step_, piece_steps_;
  Bits fetched_ = 0;  ///< For each stage, which rows it has.
  Fetcher<x_staging> x_;
  Fetcher<dy_staging> dy_;
};

/// A warp's share of dw, and the rows of dy that a row of x can still meet.
class Gradient {
  using XAddress = MatrixAddress<Side::a, false>;
  using DyAddress = MatrixAddress<Side::b, false>;
  /// The rows of a filter row's sums are the channels of its slices, and the columns filters.
  using Taps = Sums<16 * spec.slice_pairs(), spec.warp_out>;

 public:
  __forceinline__ explicit Gradient(char* rings) {
#pragma unroll
    for (int pair = 0; pair < spec.slice_pairs(); ++pair) {
      x_reads_[pair] = isa::kept_by_lane(rings + place_of_slice(XAddress::depth(), 2 * pair + XAddress::line_block()));
    }
    const int octet = threadIdx.x / warp_size * octets + DyAddress::line_block() % octets;
    dy_read_ = isa::kept_by_lane(rings + dy_ring + dy_staging.place(DyAddress::depth(), octet * 16));
  }

  /// Ages the rows of dy, and takes in that of the stage, or zeros.
  __forceinline__ void advance(int stage, bool has_dy) {
#pragma unroll
    for (int fragment = 0; fragment < fragments; ++fragment) {
#pragma unroll
      for (int i = 0; i < 2 * octets; ++i) {
#pragma unroll
        for (int age = lag; age > 0; --age) dy_[age][fragment][i] = dy_[age - 1][fragment][i];
        dy_[0][fragment][i] = 0;
      }
    }
    if (!has_dy) return;
#pragma unroll
    for (int fragment = 0; fragment < fragments; ++fragment) {
      isa::load_matrices<true>(dy_[0][fragment],
                               dy_read_ + stage * dy_staging.bytes() + fragment * 16 * dy_staging.pixel_bytes());
    }
  }

  __forceinline__ void add(int stage, int row_in_step) {
    const int start = stage * x_staging.bytes() + row_in_step * x_staging.row_bytes();
#pragma unroll
    for (int fragment = 0; fragment < fragments; ++fragment) {
#pragma unroll
      for (int pair = 0; pair < spec.slice_pairs(); ++pair) {
        u32 x[4];
        isa::load_matrices<true>(x, x_reads_[pair] + start + fragment * 16 * x_staging.pixel_bytes());
        multiply(x, fragment, pair, row_in_step);
      }
    }
  }

  /// A row of zeros adds nothing unless dy is not finite, and one pair of slices is enough to show that.
  __forceinline__ void add_padding(int row_in_step) {
#pragma unroll
    for (int fragment = 0; fragment < fragments; ++fragment) multiply({}, fragment, 0, row_in_step);
  }

  __forceinline__ bool found_nan() const { return isa::count_lanes(has_nan(sums_)) != 0; }

  /// A lane holds one channel of each slice, for two filters of each octet.
  __forceinline__ void write(const GroupedGradientParams& p, float* partial, int first_filter) const {
#pragma unroll
    for (int i = 0; i < Taps::own_columns; ++i) {
      const u32 filter = first_filter + Taps::column(i);
      const u32 channel = Taps::row(0);
      if (filter >= p.dy.channels || !same_group(filter, channel)) continue;
      float* first = partial + (filter * spec.group_in + channel % spec.group_in);
#pragma unroll
      for (int row = 0; row < spec.filter.rows; ++row) {
#pragma unroll
        for (int slice = 0; slice < spec.slices(); ++slice) {
          const int tap = row * spec.filter.columns + slice / unit_slices;
          first[i64{tap} * p.tap_weights.value + slice % unit_slices * 8] = sums_[row](slice, i);
        }
      }
    }
  }

 private:
  __forceinline__ void multiply(const u32 (&x)[4], int fragment, int pair, int row_in_step) {
#pragma unroll
    for (int row = spec.filter.rows - 1; row >= 0; --row) {
      if (row * spec.dilation.rows % spec.stride.rows != row_in_step) continue;
      const auto& dy = dy_[row * spec.dilation.rows / spec.stride.rows][fragment];
#pragma unroll
      for (int octet = 0; octet < octets; ++octet)
        multiply_add<spec.input>(sums_[row].fragments[pair][octet], x, dy[2 * octet], dy[2 * octet + 1]);
    }
  }

  Taps sums_[spec.filter.rows] = {};
  u32 dy_[spec.open_rows()][fragments][2 * octets] = {};  ///< By age.
  const char* x_reads_[spec.slice_pairs()];               ///< This lane's row of the matrices of each pair of slices.
  const char* dy_read_;
};

/// A warp's share of a slice's sums.
__forceinline__ void correlate_plainly(const GroupedGradientParams& p, int slice, float* partial, int first_filter) {
  constexpr u32 tap_weights = spec.warp_out * spec.group_in;
  const auto read = [](const Line& line, Point at) {
    return padded(line.data, line.strides, {line.height, line.width}, at);
  };
#pragma unroll 1
  for (u32 index = lane(); index < spec.filter.rows * spec.filter.columns * tap_weights; index += warp_size) {
    const int tap = index / tap_weights;
    const int weight = first_filter * spec.group_in + index % tap_weights;
    const int filter = weight / spec.group_in;
    if (filter >= p.dy.channels) continue;
    const int channel = filter / spec.group_out * spec.group_in + weight % spec.group_in;
    const int top = tap / spec.filter.columns * spec.dilation.rows - p.top;
    const int left = tap % spec.filter.columns * spec.dilation.columns - p.x.left;
    float sum = 0;
#pragma unroll 1
    for (int next = slice * p.block_rows; next < smaller((slice + 1) * p.block_rows, p.rows); ++next) {
      const auto [tile, row] = p.out_height.divide(next);
#pragma unroll 1
      for (int i = 0; i < spec.columns; ++i) {
        const auto [image, column] = p.dy.pitch.divide(tile * spec.columns + i);
        if (image >= p.dy.images || column >= p.dy.width) continue;
        sum = fmaf(read(p.x, {image, channel, top + row * spec.stride.rows, left + column * spec.stride.columns}),
                   read(p.dy, {image, filter, row, column}), sum);
      }
    }
    partial[i64{tap} * p.tap_weights.value + weight] = sum;
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    correlate(GroupedGradientParams const __grid_constant__ p) {
  const auto [slice, channel_block] = p.channel_blocks.divide(blockIdx.x);
  char* rings = isa::shared_memory();
  Feeder feeder(p, slice, channel_block, rings);
  Gradient sums(rings);
  isa::await_earlier_grids();

  // The first turns find the rings empty, and only fetch.
  int stage = 0;
#pragma unroll 1
  for (int turns = feeder.steps() + spec.stages - 1; turns > 0; --turns) {
    isa::await_copies<spec.stages - 2>();
    __syncthreads();
    feeder.fetch(stage);
    stage = stage + 1 == spec.stages ? 0 : stage + 1;
    sums.advance(stage, feeder.has_dy());
#pragma unroll
    for (int row = 0; row < spec.stride.rows; ++row) {
      feeder.has_x(row) ? sums.add(stage, row) : sums.add_padding(row);
    }
  }
  float* partial = p.slices.sums + slice * p.slices.outputs;
  const int first_filter = channel_block * spec.block_out() + threadIdx.x / warp_size * spec.warp_out;
  if (sums.found_nan()) return correlate_plainly(p, slice, partial, first_filter);
  sums.write(p, partial, first_filter);
}

extern "C" __global__ void __launch_bounds__(Slices::threads) add_up(GroupedGradientParams const __grid_constant__ p) {
  add_slices<spec.sum_width>(p.slices, [&p](i64 first, const float(&totals)[spec.sum_width]) {
    const auto [tap, first_weight] = p.tap_weights.divide(static_cast<int>(first));
#pragma unroll
    for (int i = 0; i < spec.sum_width; ++i) {
      const u32 weight = first_weight + i;
      store<spec.out>(p.dw,
                      offset(p.dw_strides, weight / spec.group_in, weight % spec.group_in, tap / spec.filter.columns,
                             tap % spec.filter.columns),
                      totals[i]);
    }
  });
}

}  // namespace strop::gpu
