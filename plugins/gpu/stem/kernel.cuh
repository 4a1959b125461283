// Convolution over few channels, straight from the caller's unpadded tensor: stems and patch embeddings.
//
//   global --cp.async--> a tile of raw input rows, two stages --32-bit loads--> mma --> epilogue --> global
//
// Under one filter row, a window is one contiguous run of pixels and channels. So the mma's rows are overlapping views
// of the staged image, nothing is rearranged, and what a view holds beyond its window is masked out, since it might be
// a NaN. Blocks are persistent, since each warp keeps its filters in registers. Of a volume, a tile stages one plane
// for each of the filter's.
#include "gpu/device/epilogue.cuh"
#include "gpu/device/specialise.cuh"
#include "gpu/shared/direct_weights.cuh"
#include "gpu/shared/rows.cuh"

namespace strop::gpu {

inline constexpr int octets = spec.warp_out / 8;
inline constexpr int piece = piece_elements(spec.vector);

using Outputs = Sums<16, spec.warp_out>;

/// The plane and the row of the filter that a slice lies under.
constexpr Division filter_row(int slice) {
  const int row = slice / spec.row_slices();
  return spec.volume ? Division{row / spec.filter_rows, row % spec.filter_rows} : Division{0, row};
}

/// Whether an element of a view, counted from its window's start, lies under a tap.
constexpr bool under_tap(int element) {
  const int pixel = element / spec.channels;
  return element >= 0 && pixel % spec.dilation_columns == 0 && pixel / spec.dilation_columns < spec.filter_columns;
}

/// Keeps those of this lane's two elements of a slice that lie under a tap. Most slices have no others.
__forceinline__ u32 masked(u32 pair, int slice) {
  u32 kept = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) kept |= under_tap(slice % spec.row_slices() * 8 + i - spec.lead) ? 1U << i : 0;
  if (kept == 0xff) return pair;
  const u32 own = kept >> Factor::depth(0);
  return pair & isa::opaque((own & 1) * 0xffff | (own >> 1 & 1) * 0xffff0000);
}

/// The filters are dealt to the mma's columns so that each lane ends up with neighbouring ones.
struct WeightLayout {
  using Params = StemParams;
  static constexpr int registers = spec.weight_registers();

  static __forceinline__ u32 read(const Params& p, int share, int index, int lane) {
    return weight(p, share, index, lane, 0) | weight(p, share, index, lane, 1) << 16;
  }

  static __forceinline__ u32 weight(const Params& p, int share, int index, int lane, int half) {
    const int filter = share * spec.warp_out + Outputs::dealt(index % octets * 8 + Factor::line(lane));
    const int slice = index / octets;
    const int element = slice % spec.row_slices() * 8 + Factor::depth(half, lane) - spec.lead;
    const int pixel = element / spec.channels;
    const auto [plane, row] = filter_row(slice);
    const bool present = filter < p.filters && under_tap(element);
    const i64 at = offset(p.w_strides, filter, element % spec.channels, row, pixel / spec.dilation_columns);
    return present ? static_cast<const u16*>(p.w)[at + i64{plane} * p.w_strides.plane] : 0;
  }
};

struct Tile {
  int image, plane, row, column;  ///< Of its first output.

  __forceinline__ Tile(const StemParams& p, int index) {
    const Division across = p.tiles_across.divide(index);
    const Division down = p.tiles_down.divide(across.quotient);
    const Division deep = spec.volume ? p.planes.out_count.divide(down.quotient) : Division{down.quotient, 0};
    image = deep.quotient;
    plane = deep.remainder;
    row = down.remainder * p.tile_rows;
    column = across.remainder * p.tile_columns.value;
  }
};

/// An offset within a tile, for which 32 bits are enough.
__forceinline__ int near(const ImageStrides& strides, int row, int column) {
  return row * strides.row + column * strides.column;
}

__forceinline__ void fetch_plane(const StemParams& p, const Tile& tile, int plane, u16* stage) {
  const bool present = !spec.volume || static_cast<u32>(plane) < static_cast<u32>(p.depth);
  const int top = tile.row * p.row_stride - p.top;
  const int left = p.first_element + tile.column * p.window_step;
  const u16* corner = isa::whole(static_cast<const u16*>(p.x) + offset(p.x_strides, tile.image, 0, top, 0) +
                                 i64{plane} * p.x_strides.plane + left);
  stage_rows<spec.vector, spec.threads()>(p.rows_in * p.row_pieces.value, [&](int index) {
    const auto [row, within] = p.row_pieces.divide(index);
    const bool inside = present && static_cast<u32>(top + row) < static_cast<u32>(p.height);
    return Piece{.from = corner + (near(p.x_strides, row, 0) + within * piece),
                 .to = stage + index * piece,
                 .column = left + within * piece,
                 .width = inside ? p.width * spec.channels : 0};
  });
}

__forceinline__ void fetch(const StemParams& p, const Tile& tile, u16* stage) {
  const int front = spec.volume ? tile.plane * p.planes.stride - p.planes.padding : 0;
#pragma unroll 1
  for (int i = 0; i < spec.filter_planes; ++i)
    fetch_plane(p, tile, front + i * p.planes.dilation, stage + i * p.rows_in * p.row_pieces.value * piece);
  isa::commit_copies();
}

/// Multiplies the windows of 16 outputs. Each lane gives the two that it holds rows of.
__forceinline__ void multiply(Outputs& sums, const u16* const (&windows)[2], int plane_distance, int row_distance,
                              const Weights<WeightLayout>& weights) {
  const auto read = [&](int slice, int half) {
    const auto [plane, row] = filter_row(slice);
    const u16* pair = windows[half] + plane * plane_distance + row * row_distance + slice % spec.row_slices() * 8;
    return masked(spec.paired ? *reinterpret_cast<const u32*>(pair) : u32{pair[0]} | u32{pair[1]} << 16, slice);
  };
#pragma unroll
  for (int slice = 0; slice + 1 < spec.slices(); slice += 2) {
    const u32 a[] = {read(slice, 0), read(slice, 1), read(slice + 1, 0), read(slice + 1, 1)};
#pragma unroll
    for (int octet = 0; octet < octets; ++octet) {
      multiply_add<spec.input>(sums.fragments[0][octet], a, weights[slice * octets + octet],
                               weights[(slice + 1) * octets + octet]);
    }
  }
  if constexpr (constexpr int last = spec.slices() - 1; last % 2 == 0) {
    const u32 a[] = {read(last, 0), read(last, 1)};
#pragma unroll
    for (int octet = 0; octet < octets; ++octet)
      multiply_add<spec.input>(sums.fragments[0][octet], a, weights[last * octets + octet]);
  }
}

/// What a warp keeps from tile to tile.
struct Filters {
  Weights<WeightLayout> weights;
  Epilogue<spec.epilogue>::Channel channels[Outputs::own_columns];
  int first;  ///< Of this lane's.
};

__forceinline__ void compute(const StemParams& p, const Tile& tile, const u16* stage, const Filters& filters) {
  const int pitch = p.row_pieces.value * piece;
  const int pixels = smaller(p.tile_rows, p.out_height - tile.row) * p.tile_columns.value;
  const i64 out_base =
      offset(p.out_strides, tile.image, filters.first, tile.row, tile.column) + i64{tile.plane} * p.out_strides.plane;
  const i64 addend_base = offset(p.addend_strides, tile.image, filters.first, tile.row, tile.column) +
                          i64{tile.plane} * p.addend_strides.plane;
#pragma unroll 1
  for (int first = threadIdx.x / warp_size / spec.warps_n * 16; first < pixels; first += spec.warps_m * 16) {
    Division at[2];
    const u16* windows[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      at[half] = p.tile_columns.divide(smaller(first + Outputs::row(half), pixels - 1));
      windows[half] = stage + at[half].quotient * p.row_stride * pitch + at[half].remainder * p.window_step + p.skew +
                      Factor::depth(0);
    }
    Outputs sums{};
    multiply(sums, windows, p.rows_in * pitch, p.row_dilation * pitch, filters.weights);

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto [row, column] = at[half];
      if (first + Outputs::row(half) >= pixels || tile.column + column >= p.out_width) continue;
      const i64 out = out_base + near(p.out_strides, row, column);
      const i64 addend = addend_base + near(p.addend_strides, row, column);
      float own[Outputs::own_columns];
#pragma unroll
      for (int i = 0; i < Outputs::own_columns; ++i) own[i] = sums(half, i);
#pragma unroll
      for (int i = 0; i < Outputs::own_columns; i += spec.out_vector) {
        if (filters.first + i >= p.filters) break;
        Epilogue<spec.epilogue>{p.epilogue}.write<spec.out_vector>(own + i, filters.channels + i,
                                                                   out + i64{i} * p.out_strides.channel,
                                                                   addend + i64{i} * p.addend_strides.channel);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    convolve(StemParams const __grid_constant__ given) {
  const StemParams& p = specialised<StemSizes>(given, baked);
  const auto [first_tile, filter_block] = p.filter_blocks.divide(blockIdx.x);
  const int stride = p.filter_blocks.divide(gridDim.x).quotient;
  const int share = filter_block * spec.warps_n + threadIdx.x / warp_size % spec.warps_n;
  auto* stages = reinterpret_cast<u16*>(isa::shared_memory());
  Filters filters;
  filters.weights.prefetch(p, share);
  isa::await_earlier_grids();

  fetch(p, Tile(p, first_tile), stages);
  filters.weights.load(p, share);
  filters.first = share * spec.warp_out + Outputs::first_dealt();
#pragma unroll
  for (int i = 0; i < Outputs::own_columns; ++i) {
    filters.channels[i] = Epilogue<spec.epilogue>{p.epilogue}.channel(smaller(filters.first + i, p.filters - 1));
  }
  int current = 0;
#pragma unroll 1
  for (int tile = first_tile; tile < p.tiles; tile += stride, current = p.stage_elements - current) {
    isa::await_copies<0>();
    __syncthreads();
    if (tile + stride < p.tiles) fetch(p, Tile(p, tile + stride), stages + p.stage_elements - current);
    compute(p, Tile(p, tile), stages + current, filters);
  }
}

extern "C" __global__ void prepare(StemParams const __grid_constant__ p) { Weights<WeightLayout>::prepare(p); }

}  // namespace strop::gpu
