// Depthwise convolution of channels-first images on tensor cores. A block takes a tile of one channel, whose images are
// stacked with their padding between them.
//
//   global --> a tile of input rows --ldmatrix--> mma by the band of each filter row --> a tile of outputs --> global
//
// Sliding one filter row along the image rows is a product with a banded matrix, which holds that row in each of its
// columns, one step further down each time. The band is dense for a wide filter, so the cost grows with the filter's
// height and only slowly with its width. A warp's fragments interleave their rows: what one reads for a filter row is
// then what the next reads for the row above, and is loaded once. The zeros around the band matter where a value is not
// finite: see plain.cuh.
#include "gpu/shared/plain.cuh"
#include "gpu/shared/rows.cuh"

namespace strop::gpu {

using Channel = Epilogue<spec.epilogue>::Channel;
inline constexpr int band_slices = spec.slices(1);

/// The rows of one are `spec.fragments` apart.
using Rows = Sums<16, 8 * spec.octets>;

struct Tile {
  int channel;
  int row, column;  ///< Of its first output, in the stack.

  __forceinline__ explicit Tile(const BandedParams& p) {
    const Division across = p.tiles_across.divide(blockIdx.x);
    const Division down = p.planes.divide(across.quotient);
    channel = down.remainder;
    row = down.quotient * spec.tile().rows;
    column = across.remainder * spec.tile().columns;
  }
};

/// This warp's place among those of its block.
__forceinline__ Extent warp() {
  const u32 index = threadIdx.x / warp_size;
  return {static_cast<int>(index / spec.warps.columns), static_cast<int>(index % spec.warps.columns)};
}

/// The images of the input or of the output, one under the other.
struct Stack {
  ImageStrides strides;
  Divisor pitch;
  int images, top, height, width;
};

template <Sheet sheet>
__forceinline__ void list_rows(char* shared, const Stack& stack, int first) {
#pragma unroll 1
  for (u32 index = threadIdx.x; index < sheet.rows; index += spec.threads()) {
    const auto [image, padded] = stack.pitch.divide(first + index);
    const int row = padded - stack.top;
    const bool present = image < stack.images && static_cast<u32>(row) < static_cast<u32>(stack.height);
    reinterpret_cast<SheetRow*>(shared + sheet.table())[index] = {offset(stack.strides, image, 0, row, 0),
                                                                  sheet.place(index), present ? stack.width : 0};
  }
}

__forceinline__ void fetch(const BandedParams& p, const Tile& tile, char* inputs) {
  constexpr int piece = piece_elements(spec.vector);
  constexpr u32 pieces = spec.inputs().row_bytes / 2 / piece;
  const u16* plane =
      isa::whole(static_cast<const u16*>(p.x) + i64{p.multiplier.divide(tile.channel).quotient} * p.x_strides.channel);
  const int left = tile.column * spec.stride.columns - p.left - spec.lead;
  stage_rows<spec.vector, spec.threads()>(spec.inputs().rows * pieces, [&](u32 index) {
    const SheetRow row = reinterpret_cast<const SheetRow*>(inputs + spec.inputs().table())[index / pieces];
    const int column = index % pieces * piece;
    return Piece{.from = plane + (row.offset + (left + column)),
                 .to = inputs + row.place + 2 * column,
                 .column = left + column,
                 .width = row.width};
  });
  isa::commit_copies();
}

__forceinline__ u16 weight(const BandedParams& p, const Tile& tile, int row, int column) {
  return static_cast<const u16*>(p.w)[p.first_tap + offset(p.w_strides, tile.channel, 0, row, column)];
}

__forceinline__ void lay_out_bands(const BandedParams& p, const Tile& tile, u32* bands) {
#pragma unroll 4
  for (u32 index = threadIdx.x; index < spec.filter.rows * spec.band_words(); index += spec.threads()) {
    u32 pair[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 distance = index % spec.band_words() + half - spec.lead - 7 * spec.stride.columns;
      const u32 tap = distance / spec.dilation.columns;
      if (distance % spec.dilation.columns == 0 && tap < spec.filter.columns)
        pair[half] = weight(p, tile, index / spec.band_words(), tap);
    }
    bands[index] = pair[0] | pair[1] << 16;
  }
}

/// The filter row that joins the first row of a fragment to this input row; negative if none.
constexpr int filter_row(int row, int fragment) {
  const int distance = row - fragment * spec.stride.rows;
  const bool meets = distance % spec.dilation.rows == 0 && distance / spec.dilation.rows < spec.filter.rows;
  return meets ? distance / spec.dilation.rows : -1;
}

/// Multiplies two neighbouring slices of 16 rows, from `slice` on, into each octet whose band reaches them.
__forceinline__ void add_slices(Rows& sums, const u32 (&pixels)[4], int slice, const u32 (&band)[band_slices]) {
#pragma unroll
  for (int octet = 0; octet < spec.octets; ++octet) {
    const int at = slice - octet * spec.stride.columns;
    if (at < -1 || at >= band_slices) continue;
    if (at == -1) {
      multiply_add<spec.input>(sums.fragments[0][octet], {pixels[2], pixels[3]}, band[0]);
    } else if (at == band_slices - 1) {
      multiply_add<spec.input>(sums.fragments[0][octet], {pixels[0], pixels[1]}, band[at]);
    } else {
      multiply_add<spec.input>(sums.fragments[0][octet], pixels, band[at], band[at + 1]);
    }
  }
}

__forceinline__ void multiply(Rows (&sums)[spec.fragments], const char* inputs, const u32* bands) {
  using Address = MatrixAddress<Side::a, true>;
  inputs += (warp().rows * 16 + Address::line()) * spec.inputs().pitch() +
            (warp().columns * spec.octets * spec.stride.columns + Address::depth_block()) * 16;
  bands += Factor::depth(0) + (7 - Factor::line()) * spec.stride.columns;
  u32 held[spec.filter.rows][band_slices];
#pragma unroll
  for (int row = 0; row < spec.rows_in(spec.fragments); ++row) {
    bool used = false;
#pragma unroll
    for (int fragment = 0; fragment < spec.fragments; ++fragment) used |= filter_row(row, fragment) >= 0;
    if (!used) continue;
    if (const int first_use = filter_row(row, 0); first_use >= 0) {
#pragma unroll
      for (int i = 0; i < band_slices; ++i) held[first_use][i] = bands[first_use * spec.band_words() + 8 * i];
    }
#pragma unroll
    for (int slice = 0; slice < spec.slices(spec.octets); slice += 2) {
      const char* start = inputs + spec.inputs().place(row) + 16 * slice;
      u32 pixels[4] = {};
      if (slice + 1 < spec.slices(spec.octets)) {
        isa::load_matrices(pixels, start);
      } else {
        u32 last[2];
        isa::load_matrices(last, start);
        pixels[0] = last[0], pixels[1] = last[1];
      }
#pragma unroll
      for (int fragment = 0; fragment < spec.fragments; ++fragment) {
        if (const int tap = filter_row(row, fragment); tap >= 0) add_slices(sums[fragment], pixels, slice, held[tap]);
      }
    }
  }
}

/// Applies the epilogue on the way to shared memory.
__forceinline__ void finish(const BandedParams& p, const Tile& tile, const Rows (&sums)[spec.fragments],
                            Channel channel, char* outputs) {
  const Epilogue<spec.epilogue> epilogue{p.epilogue};
#pragma unroll
  for (int i = 0; i < 2 * spec.fragments; ++i) {
    const int among = warp().rows * 16 + Rows::row(i % 2);
    char* staged = outputs + spec.outputs().place(i / 2) + among * spec.outputs().pitch();
    const auto [image, row] = p.pitch_out.divide(tile.row + among * spec.fragments + i / 2);
#pragma unroll
    for (int octet = 0; octet < spec.octets; ++octet) {
      const int first = warp().columns * spec.octets * 8 + Rows::column(2 * octet);
      float pair[2] = {};
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const int column = tile.column + first + j;
        if (epilogue.reads_addend() && image < p.images && row < p.out_height && column < p.out_width)
          pair[j] =
              load<spec.epilogue.addend>(p.epilogue.addend, offset(p.addend_strides, image, tile.channel, row, column));
        pair[j] = epilogue.finish(sums[i / 2](i % 2, 2 * octet + j), channel, pair[j]);
      }
      store<spec.epilogue.out, Epilogue<spec.epilogue>::rectify>(staged, first, pair);
    }
  }
}

__forceinline__ void write(const BandedParams& p, const Tile& tile, const char* outputs) {
  using Element = Storage<spec.epilogue.out>;
  constexpr int bytes = spec.out_vector * sizeof(Element);
  using Unit = Choose<bytes == 2, u16, Vector<u32, ceil_div(bytes, 4)>>::Type;
  constexpr u32 units = spec.tile().columns / spec.out_vector;
  Element* plane = static_cast<Element*>(p.epilogue.out) + i64{tile.channel} * p.out_strides.channel;
#pragma unroll 4
  for (u32 index = threadIdx.x; index < spec.tile().rows * units; index += spec.threads()) {
    const SheetRow row = reinterpret_cast<const SheetRow*>(outputs + spec.outputs().table())[index / units];
    const int column = tile.column + index % units * spec.out_vector;
    const Unit unit = reinterpret_cast<const Unit*>(outputs + row.place)[index % units];
    if (column < row.width) *reinterpret_cast<Unit*>(plane + (row.offset + column)) = unit;
  }
}

__forceinline__ void convolve_plainly(const BandedParams& p, const Tile& tile, Channel channel) {
#pragma unroll 1
  for (u32 index = threadIdx.x; index < spec.tile().rows * spec.tile().columns; index += spec.threads()) {
    const auto [image, row] = p.pitch_out.divide(tile.row + index / spec.tile().columns);
    const int column = tile.column + index % spec.tile().columns;
    if (image >= p.images || row >= p.out_height || column >= p.out_width) continue;
    const Point corner{image, p.multiplier.divide(tile.channel).quotient, row * spec.stride.rows - p.top,
                       column * spec.stride.columns - p.left};
    const float sum = window_sum(p, corner, spec.filter, 1, [&](int tap_row, int tap_column, int) {
      return weight(p, tile, tap_row, tap_column);
    });
    const Point out{image, tile.channel, row, column};
    Epilogue<spec.epilogue>{p.epilogue}.write<1>(&sum, &channel, out.in(p.out_strides), out.in(p.addend_strides));
  }
}

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    convolve(BandedParams const __grid_constant__ p) {
  const Tile tile(p);
  char* shared = isa::shared_memory();
  auto* bands = reinterpret_cast<u32*>(shared + spec.inputs().bytes());
  list_rows<spec.inputs()>(shared, {p.x_strides, p.pitch_in, p.images, p.top, p.height, p.width},
                           tile.row * spec.stride.rows);
  __syncthreads();
  isa::await_earlier_grids();

  fetch(p, tile, shared);
  const Channel channel = Epilogue<spec.epilogue>{p.epilogue}.channel(tile.channel);
  lay_out_bands(p, tile, bands);
  isa::await_copies<0>();
  __syncthreads();
  Rows sums[spec.fragments] = {};
  multiply(sums, shared, bands);
  if (__syncthreads_or(has_nan(sums))) return convolve_plainly(p, tile, channel);
  finish(p, tile, sums, channel, shared);
  list_rows<spec.outputs()>(shared, {p.out_strides, p.pitch_out, p.images, 0, p.out_height, p.out_width}, tile.row);
  __syncthreads();
  write(p, tile, shared);
}

}  // namespace strop::gpu
