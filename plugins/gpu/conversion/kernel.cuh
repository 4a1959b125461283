// `to_matrix` copies tensors with any strides into packed matrices, and `from_matrix` copies them back. An element lies
// in its tensor at the sum of its row's offset and its column's.
//
// A block holds a tile of a matrix in shared memory, and moves it to or from the matrix in vectors of 16 bytes. In the
// tensor its threads stand along the side that is contiguous there, and step across the other by a table of offsets.
// An access along the rows is split into elements on its way, which transposes it.
#include "gpu/conversion/spec.hpp"
#include "gpu/device/element.cuh"

namespace strop::gpu {

template <int bytes>
using Bits = typename Choose<bytes == 2, Vector<u16, 1>, Vector<u32, ceil_div(bytes, 4)>>::Type;

template <int piece, int bytes>
__forceinline__ Bits<piece> piece_of(const Bits<bytes>& whole, int index) {
  if constexpr (piece == bytes) return whole;
  if constexpr (piece < bytes && piece == 4) return {whole.at[index]};
  if constexpr (piece < bytes && piece == 2) return {static_cast<u16>(whole.at[index / 2] >> index % 2 * 16)};
}

/// `whole` starts as zeros.
template <int piece, int bytes>
__forceinline__ void set_piece(Bits<bytes>& whole, int index, const Bits<piece>& value) {
  if constexpr (piece == bytes) whole = value;
  if constexpr (piece < bytes) whole.at[index * piece / 4] |= u32{value.at[0]} << index * piece % 4 * 8;
}

__forceinline__ i64 offset_of(const CopySide& side, int index) {
  i64 offset = 0;
#pragma unroll 1
  for (int axis = 0; axis < side.rank - 1; ++axis) {
    const auto [rest, position] = side.sizes[axis].divide(index);
    offset += position * side.strides[axis];
    index = rest;
  }
  return offset + index * side.strides[side.rank - 1];
}

/// A block's tile, and this thread's part in it.
class Tile {
 public:
  __forceinline__ Tile(const CopyJob& job, int number) : job_(job), shared_(isa::shared_memory()) {
    const auto [row_tile, column_tile] = job.column_tiles.divide(number);
    const int first_along = (job.along_rows ? row_tile : column_tile) * job.along.tile;
    const int first_across = (job.along_rows ? column_tile : row_tile) * job.across.tile;
    const int column_byte =
        job.along_rows ? first_across * job.across.tile_stride : first_along * job.along.tile_stride;
    origin_ = (job.along_rows ? first_along : first_across) * job.pitch + column_byte;
    row_end_ = job.column_tiles.value == 1 ? CopyParams::tile_bytes : static_cast<int>(job.pitch) - column_byte;

    i64* table = reinterpret_cast<i64*>(shared_ + CopyParams::tile_bytes);
#pragma unroll 1
    for (int i = threadIdx.x; i < job.across.tile; i += CopyParams::threads) {
      const auto [step, line] = job.lines.divide(i);
      table[line * job.steps + step] = offset_of(job.across, first_across + i);
    }
    const auto [line, lane] = job.lanes.divide(threadIdx.x);
    const int along = lane * job.access_elements;
    offsets_ = reinterpret_cast<const Vector<i64, 2>*>(table + smaller(line, job.lines.value - 1) * job.steps);
    tensor_ = job.tensor + offset_of(job.along, first_along + along);
    tile_byte_ = along * job.along.tile_stride + line * job.across.tile_stride;
    const int last = job.lines.value - 1 - line;
    const int present = first_along + along < job.along.count ? larger(job.across.count - first_across, 0) : 0;
    owned_ = last < 0 ? 0 : job.lines.divide(job.across.tile + last).quotient;
    present_ = last < 0 ? 0 : smaller(owned_, job.lines.divide(present + last).quotient);
    __syncthreads();
  }

  template <int bytes, int piece>
  __forceinline__ void read_tensor() const {
    constexpr int steps = CopyParams::steps(bytes);
    const auto addresses = in_tensor<bytes>();
    Bits<bytes> values[steps] = {};
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      if (step < present_) values[step] = *addresses.at[step];
    }
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      if (step >= owned_) continue;
#pragma unroll
      for (int i = 0; i < bytes / piece; ++i) in_tile<piece>(step, i) = piece_of<piece, bytes>(values[step], i);
    }
  }

  template <int bytes, int piece>
  __forceinline__ void write_tensor() const {
    const auto addresses = in_tensor<bytes>();
#pragma unroll
    for (int step = 0; step < CopyParams::steps(bytes); ++step) {
      if (step >= present_) continue;
      Bits<bytes> value{};
#pragma unroll
      for (int i = 0; i < bytes / piece; ++i) set_piece<piece, bytes>(value, i, in_tile<piece>(step, i));
      *addresses.at[step] = value;
    }
  }

  __forceinline__ void read_matrix() const {
    Bits<16> values[vectors] = {};
    for_each_vector([&](int i, const Bits<16>& global) { values[i] = global; });
#pragma unroll
    for (int i = 0; i < vectors; ++i) {
      const u32* words = values[i].at;  // A value that is only copied whole stays in memory on AMD's GPUs.
      at<16>(vector_number(i) * 16) = {words[0], words[1], words[2], words[3]};
    }
  }

  __forceinline__ void write_matrix() const {
    for_each_vector([&](int i, Bits<16>& global) { global = at<16>(vector_number(i) * 16); });
  }

 private:
  static constexpr int vectors = CopyParams::steps(16);

  static __forceinline__ int vector_number(int i) { return i * CopyParams::threads + threadIdx.x; }

  /// Vectors trade places within lines of 128 bytes, so that a column spreads over the banks.
  template <int bytes>
  __forceinline__ Bits<bytes>& at(u32 byte) const {
    return *reinterpret_cast<Bits<bytes>*>(shared_ + (byte ^ (byte >> job_.swizzle_shift & 0x70)));
  }

  template <int piece>
  __forceinline__ Bits<piece>& in_tile(int step, int index) const {
    return at<piece>(tile_byte_ + step * job_.lines.value * job_.across.tile_stride + index * job_.along.tile_stride);
  }

  /// The address of each step. Only those that are present mean anything.
  template <int bytes>
  __forceinline__ auto in_tensor() const {
    Vector<Bits<bytes>*, CopyParams::steps(bytes)> addresses;
#pragma unroll
    for (int step = 0; step < CopyParams::steps(bytes); step += 2) {
      const Vector<i64, 2> pair = offsets_[step / 2];
      addresses.at[step] = reinterpret_cast<Bits<bytes>*>(tensor_ + pair.at[0]);
      addresses.at[step + 1] = reinterpret_cast<Bits<bytes>*>(tensor_ + pair.at[1]);
    }
    return addresses;
  }

  /// Visits those of this thread's vectors that lie within the matrix.
  template <class Visit>
  __forceinline__ void for_each_vector(Visit visit) const {
#pragma unroll
    for (int i = 0; i < vectors; ++i) {
      const auto [row, vector] = job_.row_vectors.divide(vector_number(i));
      const i64 byte = origin_ + row * job_.pitch + vector * 16;
      if (vector_number(i) < job_.tile_vectors && vector * 16 < row_end_ && byte < job_.matrix_bytes) {
        visit(i, *reinterpret_cast<Bits<16>*>(job_.matrix + byte));
      }
    }
  }

  const CopyJob& job_;
  char* shared_;
  i64 origin_;                     ///< Of the tile in the matrix.
  int row_end_;                    ///< The bytes from there to the end of the row.
  char* tensor_;                   ///< At this thread's place along.
  int tile_byte_;                  ///< Of its first access.
  const Vector<i64, 2>* offsets_;  ///< Of its steps.
  int owned_;                      ///< Its steps within the tile.
  int present_;                    ///< Those of them that the tensor has.
};

/// Finds the job's widths, from the widest down. An access is one piece, or pieces of one element.
template <bool packing, int bytes = 16, int piece = bytes>
__forceinline__ void move_tensor(const CopyJob& job, const Tile& tile) {
  if (bytes == 2 || (job.access_bytes == bytes && job.piece_bytes == piece)) {
    packing ? tile.read_tensor<bytes, piece>() : tile.write_tensor<bytes, piece>();
  } else if constexpr (piece > 2) {
    move_tensor<packing, bytes, smaller(piece / 2, 4)>(job, tile);
  } else if constexpr (bytes > 2) {
    move_tensor<packing, bytes / 2>(job, tile);
  }
}

template <bool packing>
__forceinline__ void convert(const CopyParams& p) {
  int index = 0;
  int number = blockIdx.x;
  while (number >= p.jobs[index].tiles) number -= p.jobs[index++].tiles;
  const CopyJob& job = p.jobs[index];
  const Tile tile(job, number);
  isa::await_earlier_grids();
  if constexpr (!packing) {
    tile.read_matrix();
    __syncthreads();
  }
  move_tensor<packing>(job, tile);
  if constexpr (packing) {
    __syncthreads();
    tile.write_matrix();
  }
}

extern "C" __global__ void __launch_bounds__(CopyParams::threads, 8) to_matrix(CopyParams const __grid_constant__ p) {
  convert<true>(p);
}

extern "C" __global__ void __launch_bounds__(CopyParams::threads, 8) from_matrix(CopyParams const __grid_constant__ p) {
  convert<false>(p);
}

}  // namespace strop::gpu
