// A thread takes a vector of channels in a run of neighbouring pixels. For each filter row it loads the pixels under
// that run into registers once, and uses them for all the row's taps. Neighbouring threads take the next channels and
// then the rows below, so that L1 serves what their windows share.
//
// `convolve` keeps the run's sums, and reads weights that `arrange` has laid out along the channels. `correlate` keeps
// the sums of a filter row over a slice of the runs, and `add_up` adds the slices.
#pragma once

#include "gpu/device/epilogue.cuh"
#include "gpu/device/slices.cuh"

namespace strop::gpu {

using Params = ChannelwiseParams;

constexpr bool transposed = spec.pass == Pass::transposed;
static_assert(spec.groups() == 1 || spec.steps() == 1, "a step's channels must be neighbours");
static_assert(!transposed || spec.run % spec.columns.stride == 0, "every run must start in the same phase");

struct Place {
  int image, channel, plane, row, column;

  __forceinline__ i64 in(const ImageStrides& strides) const {
    return image * strides.image + channel + i64{plane} * strides.plane + i64{row} * strides.row +
           i64{column} * strides.column;
  }
};

/// Where a run of `out` starts. A strip is the runs of a plane that lie under one another.
__forceinline__ Place run_at(const Params& p, int strip, int row, int channel) {
  const auto [sheet, run] = p.row_runs.divide(strip);
  const auto [image, plane] = spec.volume ? p.planes.divide(sheet) : Division{sheet, 0};
  return {image, channel, plane, row, run * spec.run};
}

/// A filter row's plane, and its row in that.
constexpr Division split_row(int filter_row) {
  return spec.volume ? Division{filter_row / spec.rows.count, filter_row % spec.rows.count} : Division{0, filter_row};
}

/// The offset in the caller's weights of an arranged one.
__forceinline__ i64 weight_offset(const Params& p, int arranged) {
  const auto [rest, out] = p.channels.divide(arranged);
  const int in = rest % spec.group_in;
  const int tap = rest / spec.group_in;
  const i64 filter = transposed ? out / spec.group_out * spec.group_in + in : out;
  const i64 channel = transposed ? out % spec.group_out : in;
  const auto [plane, row] = split_row(tap / spec.columns.count);
  const ImageStrides& strides = p.weight_strides;
  return filter * strides.image + channel * strides.channel + i64{plane} * strides.plane + i64{row} * strides.row +
         i64{tap % spec.columns.count} * strides.column;
}

__forceinline__ int arranged_index(const Params& p, int row, int tap, int in, int out) {
  return ((row * spec.columns.count + tap) * spec.group_in + in) * p.out.channels + out;
}

/// The row of `in` that a filter row joins to a row of `out`.
struct RowUnder {
  int plane = 0;
  int row;
  bool exists = true;  ///< In a transposed pass, the filter row may fall between two.
  bool inside = true;  ///< Otherwise it is padding.

  __forceinline__ RowUnder(const Params& p, Place out, int filter_row) {
    const auto [plane_tap, row_tap] = split_row(filter_row);
    if constexpr (spec.volume) plane = under<spec.planes>(out.plane, plane_tap, p.front, p.in.planes);
    row = under<spec.rows>(out.row, row_tap, p.top, p.in.height);
  }

 private:
  template <Taps taps>
  __forceinline__ int under(int out, int tap, int padding, int size) {
    int in = out * taps.stride - padding + tap * taps.dilation;
    if constexpr (transposed) {
      const int spread = out + padding - tap * taps.dilation;
      exists &= spread % taps.stride == 0;
      in = spread / taps.stride;
    }
    inside &= static_cast<u32>(in) < static_cast<u32>(size);
    return in;
  }
};

/// Neighbouring pixels of a row, with zeros beyond its ends. Those that nothing uses are never loaded.
template <DType type, int count, int width>
struct Pixels {
  float at[count][width] = {};

  __forceinline__ Pixels(const Image& image, Place first, bool inside = true) {
    const u32 end = inside ? image.width : 0;
    const auto* data = static_cast<const Storage<type>*>(image.data) + first.in(image.strides);
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (static_cast<u32>(first.column + i) < end) load<type>(at[i], data, i64{i} * image.strides.column);
    }
  }
};

/// What one step reads of a row of `in`, for the run that starts at `out`.
struct Window : Pixels<spec.in, spec.span(), spec.in_width()> {
  __forceinline__ Window(const Params& p, Place out, RowUnder row, int step)
      : Pixels(p.in,
               {out.image, out.channel / spec.group_out * spec.group_in + step * spec.depth, row.plane, row.row,
                transposed ? (out.column + p.left) / spec.columns.stride - spec.lead()
                           : out.column * spec.columns.stride - p.left},
               row.inside) {}

  /// The step's channel `in` of the group that the thread's channel `out` belongs to.
  __forceinline__ float operator()(int pixel, int tap, int in, int out) const {
    return at[spec.slot(pixel, tap)][out / spec.group_out * spec.depth + in];
  }
};

__forceinline__ void write_run(const Params& p, Place first, const float (&sums)[spec.run][spec.width]) {
  const Epilogue<spec.epilogue> epilogue{p.epilogue};
  // The residual may be the output, so no load could pass a store: all come first.
  const Image residual{p.epilogue.addend, p.addend_strides, 0, 0, 0, p.out.width};
  const Pixels<spec.epilogue.addend, spec.run, spec.width> addends(residual, first, epilogue.reads_addend());
  Epilogue<spec.epilogue>::Channel channels[spec.width];
#pragma unroll
  for (int i = 0; i < spec.width; ++i) channels[i] = epilogue.channel(first.channel + i);
  auto* out = static_cast<Storage<spec.epilogue.out>*>(p.epilogue.out) + first.in(p.out.strides);
#pragma unroll
  for (int pixel = 0; pixel < spec.run; ++pixel) {
    float values[spec.width];
#pragma unroll
    for (int i = 0; i < spec.width; ++i) values[i] = epilogue.finish(sums[pixel][i], channels[i], addends.at[pixel][i]);
    if (first.column + pixel < p.out.width) store<spec.epilogue.out, Epilogue<spec.epilogue>::rectify>(out, 0, values);
    out += p.out.strides.column;  // Indexed by the pixel instead, the stores are compiled to one for each channel.
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads()) arrange(Params const __grid_constant__ p) {
  if constexpr (spec.pass == Pass::gradient) return;
  const int index = blockIdx.x * spec.threads() + threadIdx.x;
  isa::await_earlier_grids();
  if (index < p.weight_count) p.arranged[index] = load<spec.weights>(p.weights, weight_offset(p, index));
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    convolve(Params const __grid_constant__ p) {
  if constexpr (spec.pass == Pass::gradient) return;
  const auto [rows, lane] = p.lanes.divide(blockIdx.x * spec.threads() + threadIdx.x);
  const auto [chunks, out_row] = p.height.divide(rows);
  const auto [strip, chunk] = p.chunks.divide(chunks);
  const Place first = run_at(p, strip, out_row, (chunk * p.lanes.value + lane) * spec.width);
  isa::await_earlier_grids();
  if (strip * p.out.height >= p.runs) return;

  float sums[spec.run][spec.width] = {};
#pragma unroll 1
  for (int filter_row = 0; filter_row < spec.filter_rows(); ++filter_row) {
    const RowUnder row(p, first, filter_row);
    if (!row.exists) continue;
#pragma unroll 1
    for (int step = 0; step < spec.steps(); ++step) {
      const Window window(p, first, row, step);
#pragma unroll
      for (int term = 0; term < spec.columns.count * spec.depth; ++term) {
        const int tap = term / spec.depth;
        const int in = term % spec.depth;
        float weights[spec.width];
        load<f32>(weights, p.arranged, arranged_index(p, filter_row, tap, step * spec.depth + in, first.channel));
#pragma unroll
        for (int pixel = 0; pixel < spec.run; ++pixel) {
          if (spec.slot(pixel, tap) < 0) continue;
#pragma unroll
          for (int i = 0; i < spec.width; ++i)
            sums[pixel][i] = fmaf(window(pixel, tap, in, i), weights[i], sums[pixel][i]);
        }
      }
    }
  }
  write_run(p, first, sums);
}

/// Leaves the first walker with the sums of all.
__forceinline__ void add_walkers(float (&sums)[spec.width]) {
  constexpr int each = spec.lanes * spec.filter_rows();
  char* shared = isa::shared_memory();
  __syncthreads();
  store<f32>(shared, threadIdx.x * spec.width, sums);
  __syncthreads();
  if (threadIdx.x >= each) return;
#pragma unroll 1
  for (int walker = 1; walker < spec.walkers(); ++walker) {
    float part[spec.width];
    load<f32>(part, shared, (walker * each + threadIdx.x) * spec.width);
#pragma unroll
    for (int i = 0; i < spec.width; ++i) sums[i] += part[i];
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    correlate(Params const __grid_constant__ p) {
  if constexpr (spec.pass != Pass::gradient) return;
  constexpr int terms = spec.columns.count * spec.depth;
  const int filter_row = threadIdx.x / spec.lanes % spec.filter_rows();
  const int walker = threadIdx.x / spec.lanes / spec.filter_rows();
  const auto [slice, chunk] = p.chunks.divide(blockIdx.x);
  const auto [step, channel] = p.channels.divide((chunk * spec.lanes + threadIdx.x % spec.lanes) * spec.width);
  const bool idle = step >= spec.steps() || walker >= spec.walkers();
  const int end = idle ? 0 : smaller((slice + 1) * p.slice_runs, p.runs);
  isa::await_earlier_grids();

  float sums[terms][spec.width] = {};
#pragma unroll 1
  for (int index = slice * p.slice_runs + walker; index < end; index += spec.walkers()) {
    const auto [strip, out_row] = p.height.divide(index);
    const Place first = run_at(p, strip, out_row, channel);
    const RowUnder row(p, first, filter_row);
    const Pixels<spec.epilogue.out, spec.run, spec.width> dy(p.out, first);
    const Window window(p, first, row, step);
#pragma unroll
    for (int pixel = 0; pixel < spec.run; ++pixel) {
      if (first.column + pixel >= p.out.width) break;  // A zero of dy would not hide a NaN in x.
#pragma unroll
      for (int term = 0; term < terms; ++term) {
#pragma unroll
        for (int i = 0; i < spec.width; ++i)
          sums[term][i] = fmaf(window(pixel, term / spec.depth, term % spec.depth, i), dy.at[pixel][i], sums[term][i]);
      }
    }
  }
#pragma unroll
  for (int term = 0; term < terms; ++term) {
    add_walkers(sums[term]);
    const int index = arranged_index(p, filter_row, term / spec.depth, step * spec.depth + term % spec.depth, channel);
    if (walker == 0 && !idle) store<f32>(p.slices.sums, slice * p.slices.outputs + index, sums[term]);
  }
}

extern "C" __global__ void __launch_bounds__(Slices::threads) add_up(Params const __grid_constant__ p) {
  if constexpr (spec.pass != Pass::gradient) return;
  add_slices<spec.width>(p.slices, [&p](i64 first, const float(&totals)[spec.width]) {
#pragma unroll
    for (int i = 0; i < spec.width; ++i)
      store<spec.weights>(p.weights, weight_offset(p, static_cast<int>(first) + i), totals[i]);
  });
}

}  // namespace strop::gpu
