// Depthwise and small-group convolution on tensor cores. A block walks down a strip of the images, row by row.
//
//   global --cp.async--> a ring of input rows --ldmatrix--> mma --> one open sum for each filter row --> an output row
//                                                                                         in shared memory --> global
//
// A warp owns a few channels and keeps their weights in registers, block-diagonal where groups are smaller than 8. So
// each input is loaded once for each filter column and serves every filter row.
//
// A transposed convolution is a forward one of stride 1 for each phase of its stride. Neighbouring blocks take the
// phases, so that their interleaved pixels meet in L2; zeros fill up the filters of those that have fewer taps.
//
// Where a value is not finite, those zeros matter, and so do the rows of padding that are skipped: see plain.cuh.
#include "gpu/device/specialise.cuh"
#include "gpu/shared/direct_weights.cuh"
#include "gpu/shared/plain.cuh"
#include "gpu/shared/strip.cuh"

namespace strop::gpu {

using Channel = Epilogue<spec.epilogue>::Channel;
// One pass over the ring then has every address fixed.
static_assert(spec.stages % spec.open_rows() == 0);

/// What a block computes along each dimension. A forward convolution has one phase, which is all of it.
struct Phases {
  GroupedPhase rows, columns;

  __forceinline__ Phases(const GroupedParams& p, u32 index)
      : rows(spec.transposed ? p.row_phases[index / spec.phases.columns % spec.phases.rows]
                             : GroupedPhase{p.out_height, p.top, spec.filter.rows}),
        columns(spec.transposed ? p.column_phases[index % spec.phases.columns]
                                : GroupedPhase{p.out_width, p.left, spec.filter.columns}) {}
};

/// Registers run over filter rows, slices, and octets of output channels. Shares run over filters, then phases.
struct WeightLayout {
  using Params = GroupedParams;
  static constexpr int registers = spec.weight_registers();

  static constexpr int index(int row, int slice, int octet) { return (row * spec.slices() + slice) * octets + octet; }

  /// Every lane loads, and those that hold a zero drop what they get. Its own part of the address is the same for all
  /// taps, so a weight costs few instructions.
  static __forceinline__ u32 read(const Params& p, u32 share, int index, int lane) {
    const int slice = index / octets % spec.slices();
    const int row = index / octets / spec.slices();
    const int column = slice / unit_slices;
    const auto [rows, columns] = Phases(p, share);
    const bool has_row = spec.phases.rows == 1 || row < rows.taps;
    const bool has_column = spec.phases.columns == 1 || column < columns.taps;
    const ImageStrides& strides = p.w_strides;
    const int channel_stride = spec.transposed ? static_cast<int>(strides.image) : strides.channel;
    const int tap = (has_row ? row * strides.row : 0) + (has_column ? column * strides.column : 0);
    const u32 filter = smaller<u32>(
        share / spec.phase_count() * spec.warp_out + index % octets * 8 + Factor::line(lane), p.filters - 1);
    const i64 origin = spec.transposed
                           ? rows.w + columns.w +
                                 offset(strides, filter / spec.group_out * spec.group_in, filter % spec.group_out, 0, 0)
                           : offset(strides, filter, 0, 0, 0);
    u32 word = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 channel = Factor::depth(half, lane);
      const u16* first =
          isa::whole(static_cast<const u16*>(p.w) + origin + i64{channel % spec.group_in} * channel_stride);
      const u32 weight = isa::load_global(first + (tap + slice % unit_slices * 8 * channel_stride));
      word += weight * (same_group(filter, channel) ? 1U << 16 * half : 0);
    }
    return has_row && has_column ? word : 0;
  }
};

struct Block {
  Phases phases;
  int channels, first_column, first_row, rows;

  __forceinline__ Block(const GroupedParams& p, u32 index) : phases(p, index) {
    const Division first = p.channel_blocks.divide(index / spec.phase_count());
    const auto [tile, strip] = p.strips.divide(first.quotient);
    channels = first.remainder;
    first_column = tile * spec.columns;
    first_row = strip * p.strip_rows;
    rows = smaller(p.strip_rows, phases.rows.pixels - first_row);
  }

  /// Of this warp, among all along the filters.
  __forceinline__ int warp() const { return channels * spec.warps + threadIdx.x / warp_size; }
  __forceinline__ int share() const { return share_of(warp()); }
  static __forceinline__ int share_of(int warp) { return warp * spec.phase_count() + blockIdx.x % spec.phase_count(); }

  /// Whether each filter row meets some row of the image, and not only padding.
  __forceinline__ bool uses_all_weights(const GroupedParams& p) const {
    const int top = first_row * spec.stride.rows - phases.rows.padding;
    return top + (rows - 1) * spec.stride.rows >= 0 && top + spec.rows_in(1) <= p.height &&
           p.height >= spec.stride.rows;
  }

  __forceinline__ Fetcher<x_staging> fetcher(const GroupedParams& p, char* ring) const {
    return {{p.x, p.x_strides, p.pitch_in, p.images, p.channels, p.height, p.width, phases.columns.padding},
            {channels, first_column * spec.stride.columns, first_row * spec.stride.rows - phases.rows.padding,
             spec.rows_in(rows)},
            ring};
  }
};

using Row = Sums<spec.columns, spec.warp_out>;

/// Notices an input or a weight that is not finite. That spoils a whole row or column of an mma's sums, so a lane looks
/// at only two of its own, in one instruction. Sums so vast that their product overflows cost time, but do no harm.
class Probe {
 public:
  __forceinline__ void add(const Fragment& sums) { total_ = fmaf(sums.first(), sums.last(), total_); }

  __forceinline__ void add(const Row& row) {
#pragma unroll
    for (int i = 0; i < fragments * octets; ++i) add(row.fragments[i / octets][i % octets]);
  }

  /// A barrier too.
  __forceinline__ bool any_in_block() const { return __syncthreads_or(has_nan(total_ * 0)); }

 private:
  float total_ = 0;
};

/// A warp's unfinished output rows. They take turns in one array of registers, as the input rows do in the ring;
/// `turn` is the current stage, and must be known at compile time.
class OpenRows {
  using Address = MatrixAddress<Side::a, true>;

 public:
  __forceinline__ explicit OpenRows(char* ring) {
#pragma unroll
    for (int i = 0; i < spec.slice_pairs(); ++i)
      reads_[i] = isa::kept_by_lane(ring + place_of_slice(Address::line(), 2 * i + Address::depth_block()));
  }

  __forceinline__ void add(int turn, int row_in_step, const Weights<WeightLayout>& weights) {
#pragma unroll
    for (int slice = 0; slice < spec.slices(); slice += 2) {
      const bool pair = slice + 1 < spec.slices();
      const char* start = reads_[slice / 2] + turn * x_staging.bytes() + row_in_step * x_staging.row_bytes();
#pragma unroll
      for (int fragment = 0; fragment < fragments; ++fragment) {
        u32 deep[4];
        u32 shallow[2];
        if (pair) isa::load_matrices(deep, start + fragment * 16 * x_staging.pixel_bytes());
        if (!pair) isa::load_matrices(shallow, start + fragment * 16 * x_staging.pixel_bytes());
#pragma unroll
        for (int row = spec.filter.rows - 1; row >= 0; --row) {
          if (row * spec.dilation.rows % spec.stride.rows != row_in_step) continue;
#pragma unroll
          for (int octet = 0; octet < octets; ++octet) {
            Fragment& sum = aged(turn, row * spec.dilation.rows / spec.stride.rows).fragments[fragment][octet];
            const int first = WeightLayout::index(row, slice, octet);
            if (pair) multiply_add<spec.input>(sum, deep, weights[first], weights[first + octets]);
            if (!pair) multiply_add<spec.input>(sum, shallow, weights[first]);
          }
        }
      }
    }
  }

  __forceinline__ void open(int turn) { aged(turn, 0) = {}; }

  __forceinline__ Row& aged(int turn, int age) { return sums_[(turn + spec.open_rows() - age) % spec.open_rows()]; }

 private:
  Row sums_[spec.open_rows()] = {};
  const char* reads_[spec.slice_pairs()];  ///< This lane's row of the matrices of each pair of slices.
};

/// Gathers the warps' channels of an output row in shared memory, so that whole pixels reach global memory.
class Writer {
  static constexpr DType type = spec.epilogue.out;
  static constexpr int stores = ceil_div(spec.columns * spec.out_vectors(), spec.threads());

 public:
  __forceinline__ Writer(const GroupedParams& p, const Block& block, char* rows)
      : p_(p),
        block_(block),
        pairs_(isa::kept_by_lane(rows + Row::row(0) * spec.out_pixel_bytes() +
                                 (threadIdx.x / warp_size * spec.warp_out + Row::column(0)) * size_of(type))) {
#pragma unroll
    for (int i = 0; i < Row::own_columns; ++i) {
      channels_[i] = Epilogue<spec.epilogue>{p.epilogue}.channel(smaller(filter(i), p.filters - 1));
    }
#pragma unroll
    for (int i = 0; i < stores; ++i) {
      const u32 vector = threadIdx.x + i * spec.threads();
      from_[i] = isa::kept_by_lane(rows + vector / spec.out_vectors() * spec.out_pixel_bytes() +
                                   vector % spec.out_vectors() * 16);
      const int channel = block.channels * spec.block_out() + vector % spec.out_vectors() * (16 / size_of(type));
      const auto [image, column] = p.pitch_out.divide(block.first_column + vector / spec.out_vectors());
      valid_[i] = isa::kept_by_lane(vector < spec.columns * spec.out_vectors() && image < p.images &&
                                    column < block.phases.columns.pixels && channel < p.filters);
      to_[i] = isa::whole(static_cast<Storage<type>*>(p.epilogue.out) +
                          offset(p.out_strides, image, 0, block.first_row, column) + channel + block.phases.rows.out +
                          block.phases.columns.out);
    }
  }

  __forceinline__ void finish(int row, const Row& sums) const {
    const Epilogue<spec.epilogue> epilogue{p_.epilogue};
#pragma unroll
    for (int i = 0; i < Row::own_rows; ++i) {
      const int pixel = Row::row(i);
#pragma unroll
      for (int octet = 0; octet < octets; ++octet) {
        float pair[2] = {};
        if (epilogue.reads_addend()) load_addend(pair, row, pixel, filter(2 * octet));
#pragma unroll
        for (int j = 0; j < 2; ++j)
          pair[j] = epilogue.finish(sums(i, 2 * octet + j), channels_[2 * octet + j], pair[j]);
        store<type, Epilogue<spec.epilogue>::rectify>(
            pairs_ + buffer(row) + (pixel - Row::row(0)) * spec.out_pixel_bytes(), octet * 8, pair);
      }
    }
  }

  /// A barrier lies between a row's `finish` and this.
  __forceinline__ void write(int row) const {
#pragma unroll
    for (int i = 0; i < stores; ++i) {
      if (!valid_[i]) continue;
      isa::store_global(rows_on(to_[i], row, p_.out_strides),
                        Vector<u32, 4>(*reinterpret_cast<const Vector<u32, 4>*>(from_[i] + buffer(row))).at);
    }
  }

 private:
  static __forceinline__ int buffer(int row) { return (row & 1) * spec.out_row_bytes(); }

  __forceinline__ int filter(int j) const { return block_.warp() * spec.warp_out + Row::column(j); }

  __forceinline__ void load_addend(float (&pair)[2], int row, int pixel, int channel) const {
    const auto [image, column] = p_.pitch_out.divide(block_.first_column + pixel);
    const auto& [rows, columns] = block_.phases;
    if (image >= p_.images || column >= columns.pixels || channel >= p_.filters) return;
    load<spec.epilogue.addend>(
        pair, p_.epilogue.addend,
        rows.addend + columns.addend + offset(p_.addend_strides, image, channel, block_.first_row + row, column));
  }

  const GroupedParams& p_;
  const Block& block_;
  char* pairs_;  ///< Where this lane's first two sums go.
  Channel channels_[Row::own_columns];
  const char* from_[stores];
  Storage<type>* to_[stores];
  bool valid_[stores];
};

/// The block's rows from `first_row` on.
__forceinline__ void convolve_plainly(const GroupedParams& p, int first_row) {
  const Block block(p, isa::kept(blockIdx.x));  // Afresh, or the main loop would hold it in registers.
  const auto& [rows, columns] = block.phases;
  const Epilogue<spec.epilogue> epilogue{p.epilogue};
  isa::await_copies<0>();
#pragma unroll 1
  for (int row = block.first_row + first_row; row < block.first_row + block.rows; ++row) {
#pragma unroll 1
    for (u32 index = threadIdx.x; index < spec.columns * spec.block_out(); index += spec.threads()) {
      const int filter = block.channels * spec.block_out() + index % spec.block_out();
      const auto [image, column] = p.pitch_out.divide(block.first_column + index / spec.block_out());
      if (filter >= p.filters || image >= p.images || column >= columns.pixels) continue;
      const Point corner{image, filter / spec.group_out * spec.group_in, row * spec.stride.rows - rows.padding,
                         column * spec.stride.columns - columns.padding};
      const auto weight = [&](int tap_row, int tap_column, int channel) -> u16 {
        const int within = (corner.channel + channel) % spec.unit_in();
        const int held = WeightLayout::index(tap_row, tap_column * unit_slices + within / 8, filter / 8 % octets);
        const int lane = Factor::lane_with(filter % 8, within % 8);
        return Weights<WeightLayout>::read(p, Block::share_of(filter / spec.warp_out), held, lane) >> within % 2 * 16;
      };
      const float sum = window_sum(p, corner, {rows.taps, columns.taps}, spec.group_in, weight);
      const Channel channel = epilogue.channel(filter);
      const Point out{image, filter, row, column};
      epilogue.write<1>(&sum, &channel, rows.out + columns.out + out.in(p.out_strides),
                        rows.addend + columns.addend + out.in(p.addend_strides));
    }
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    convolve(GroupedParams const __grid_constant__ given) {
  const GroupedParams& p = specialised<GroupedSizes>(given, baked);
  constexpr int lag = spec.open_rows() - 1;
  const Block block(p, blockIdx.x);
  if (spec.phases.rows > 1 && block.rows <= 0) return;  // Some phases are a row shorter than the first.
  char* shared = isa::shared_memory();
  const auto fetcher = block.fetcher(p, shared);
  const auto fetch = [&](int step, int stage) {
    fetcher.fetch(p.x_strides, step, stage);
    isa::commit_copies();
  };
  Weights<WeightLayout> weights;
  weights.prefetch(p, block.share());
  isa::await_earlier_grids();

#pragma unroll
  for (int step = 0; step < spec.stages - 1; ++step) fetch(step, step);
  weights.load(p, block.share());
  const Writer writer(p, block, shared + spec.stages * x_staging.bytes());
  OpenRows rows(shared);
  Probe probe;
  // With a residual, what the skipped padding would add must be known before the first row is stored.
  if (spec.epilogue.has_addend || !block.uses_all_weights(p)) {
    Fragment padding_terms{};
    weights.multiply_zeros(padding_terms);
    probe.add(padding_terms);
  }

  // Gives the first row to compute again, or -1. The residual may be the output, so with one, no such row may be
  // stored.
  const auto walk = [&]() -> int {
    const int steps = block.rows + lag;
#pragma unroll 1
    for (int first = 0;; first += spec.stages) {
#pragma unroll
      for (int turn = 0; turn < spec.stages; ++turn) {
        const int step = first + turn;
        isa::await_copies<spec.stages - 2>();
        if constexpr (!spec.epilogue.has_addend) {
          __syncthreads();
        } else if (probe.any_in_block()) {
          return larger(step - lag - 1, 0);
        }
        fetch(step + spec.stages - 1, (turn + spec.stages - 1) % spec.stages);
        rows.open(turn);
#pragma unroll
        for (int row = 0; row < spec.stride.rows; ++row) {
          if (fetcher.has_row(step, row)) rows.add(turn, row, weights);
        }
        if (step > lag) writer.write(step - lag - 1);  // While the tensor cores work.
        if (step >= lag) {
          probe.add(rows.aged(turn, lag));
          writer.finish(step - lag, rows.aged(turn, lag));
        }
        if (step + 1 < steps) continue;
        if (probe.any_in_block()) return spec.epilogue.has_addend ? step - lag : 0;
        writer.write(step - lag);
        return -1;
      }
    }
  };
  if (const int again = walk(); again >= 0) convolve_plainly(p, again);
}

extern "C" __global__ void prepare(GroupedParams const __grid_constant__ p) { Weights<WeightLayout>::prepare(p); }

}  // namespace strop::gpu
