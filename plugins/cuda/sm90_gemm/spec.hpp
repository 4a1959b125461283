#pragma once

#include "cuda/hopper/ring_spec.hpp"
#include "cuda/hopper/tensor_map_spec.hpp"
#include "gpu/device/epilogue_spec.hpp"
#include "gpu/device/groups.hpp"
#include "gpu/device/schedule.hpp"
#include "gpu/device/slices.hpp"

namespace strop::cuda {

/// What A and B stand for, and the outer batch index.
enum class Sm90Pass : char {
  plain,   ///< Two matrices, or the windows of x and the weights.
  data,    ///< The windows of dy, and the taps of one phase of the stride. The index is the phase.
  weight,  ///< dy, and x or its windows, with pixels as the depth. The index is a slice of that.
};

/// How staged rows reach the output.
enum class Sm90Stores : char {
  boxes,          ///< By the copy engine. The others are by threads.
  along_columns,  ///< 16 bytes of a row at a time.
  along_rows,     ///< 16 bytes of a column.
  elements,
  fragments,  ///< Straight from the registers, where the rows are neighbours in f32.
  bytes,      ///< Likewise, in pairs of 8-bit columns.
};

/// How the addend reaches the threads.
enum class Sm90Addend : char {
  elements,
  pairs,
  staged,  ///< During the main loop, into the shared memory through which the output will leave.
};

/// The scales of A or of B.
struct Sm90Scale {
  bool present = false;
  bool deep = false;  ///< They change along the depth.
  DType type = f32;
};

struct Sm90Spec {
  DType input;
  bool splits_f32;  ///< Into parts in bf16: A in registers, and B beforehand. Otherwise f32 stands for TF32.
  bool swapped;     ///< A and B have changed places, so the epilogue's channels are the rows.
  Sm90Pass pass;
  int windows;              ///< The dimensions of an im2col operand; 0 where both are plain matrices.
  bool a_across, b_across;  ///< The operand's depth is its outer dimension.
  int tile_m, tile_n, tile_k;
  int spared;     ///< 8 if a tile's last columns are only loaded, and belong to the next one; else 0.
  int consumers;  ///< Warpgroups that multiply.
  bool pingpong;  ///< They take whole tiles in turn, instead of a share of each.
  bool split;     ///< The blocks of a cluster share one tile's depth.
  Sm90Stores stores;
  bool scattered;  ///< The rows of the output or of the addend lie at uneven distances.
  Sm90Addend addend;
  bool repacks;   ///< An input needs copying first, by a kernel of its own.
  bool reduces;   ///< The output is partial sums in f32, which another kernel adds up...
  DType reduced;  ///< ...and writes in this type.
  EpilogueSpec epilogue;
  int cell;  ///< The channels in each of the statistics that it writes; 0 without any.

  DType b_input = input;
  bool packed = false;  ///< A is 4-bit codes, which become `input` in registers.
  bool has_zeros = false;
  Sm90Scale a_scale{}, b_scale{};
  int block_k = 0;  ///< The depth after which the sums leave the tensor cores, if they do before a tile's end.
  bool writes_integers = false;  ///< Through an epilogue for f32 that has no step.
  bool writes_scales = false;    ///< It quantises the output.
  bool grouped = false;
  bool gathers = false;
  DType indices = DType::i32;

  static constexpr int most_stages = 16;
  /// A split B has all three parts of each step's depth together. A thread splits a run of it.
  static constexpr int parts = 3, split_depth = 32, split_run = 16;

  /// The columns that share one of the output's scales, and the fewest that share one of B's along the depth.
  static constexpr int scaled_columns = 128;
  static constexpr int group_bytes = 8, most_groups = 2048;

  static constexpr i64 first_part(i64 k) { return k / split_depth * split_depth * parts + k % split_depth; }

  constexpr bool box_stores() const { return stores == Sm90Stores::boxes; }
  constexpr int a_windows() const { return pass == Sm90Pass::weight ? 0 : windows; }
  constexpr int consumer_rows() const { return pingpong ? tile_m : tile_m / consumers; }
  constexpr int sums_per_thread() const { return consumer_rows() * tile_n / 128; }
  constexpr int out_columns() const { return epilogue.gated ? tile_n / 2 : tile_n; }
  constexpr int row_bytes() const { return tile_k * size_of(input); }
  constexpr int a_row_bytes() const { return packed ? tile_k / 2 : row_bytes(); }
  constexpr int b_bytes() const { return tile_n * (splits_f32 ? parts * 2 * tile_k : row_bytes()); }
  /// Of a panel, where an operand is across.
  constexpr int panel_lines() const { return 128 / size_of(input); }

  constexpr bool is_scaled() const { return a_scale.present || b_scale.present || grouped || writes_scales; }
  constexpr bool sums_integers() const { return !is_real(input) && block_k == 0; }
  /// Of one block's sums.
  constexpr int block_columns() const { return tile_n == 256 ? 128 : tile_n; }

  /// The registers that the main loop keeps.
  constexpr int kept_registers() const {
    if (block_k != 0) return sums_per_thread() + block_columns() / 2 + (packed ? block_k / 4 + 8 : 0);
    return splits_f32 ? 2 * sums_per_thread() + 24 : sums_per_thread();
  }
  /// The producer is then a whole warpgroup, which gives its registers to the consumers.
  constexpr bool trades_registers() const { return consumers > 1 && kept_registers() > (consumers == 2 ? 128 : 80); }
  constexpr int producer_registers() const { return consumers != 2 ? 32 : block_k != 0 && !gathers ? 40 : 56; }
  constexpr int consumer_registers() const { return (504 + (consumers - 2) * 8 - producer_registers()) / consumers; }
  constexpr int threads() const { return consumers * 128 + (trades_registers() || gathers ? 128 : warp_size); }

  /// As many as the registers allow, each quarter of a multiprocessor having 512 for each lane.
  constexpr int resident_blocks() const {
    if (trades_registers() || kept_registers() > 128) return 1;
    const int registers =
        round_up(kept_registers() + (epilogue.has_addend || epilogue.held_count() > 1 || cell != 0 ? 56 : 40), 8);
    return smaller(4, 512 / smaller(registers, 168) * 4 / (threads() / warp_size));
  }

  // Each warp stages its 16 rows of the output in chunks. Those of 64 or 128 bytes a row are swizzled.
  constexpr int chunk_bytes() const {
    const int bytes = out_columns() * size_of(epilogue.out);
    return bytes % 128 == 0 ? 128 : bytes % 64 == 0 ? 64 : bytes;
  }
  constexpr int chunk_columns() const { return chunk_bytes() / size_of(epilogue.out); }
  constexpr int chunk_slots() const {
    const int chunks = consumer_rows() / 64 * out_columns() / chunk_columns();
    return addend == Sm90Addend::staged ? chunks : chunk_bytes() > 128 ? 1 : smaller(256 / chunk_bytes(), chunks);
  }
  constexpr int staging_bytes() const {
    return split || stores >= Sm90Stores::fragments ? 0 : consumers * 64 * chunk_slots() * chunk_bytes();
  }
};

/// The steps of the depth: a convolution's taps from the innermost dimension outwards, and channels within each. In a
/// weight gradient, those taps and channels are the panels of B instead.
struct Sm90Depth {
  int steps;  ///< Of the deepest phase, or of one slice.
  int splits, steps_per_split;
  Divisor channel_steps;
  Divisor taps[3];
  int dilation[3];
};

/// Turns a row, or a weight gradient's depth, into a pixel. Lists run from the innermost dimension outwards.
struct Sm90Pixels {
  Divisor extent[3];
  int stride[3], padding[3];
  int channels_per_batch;
};

struct Sm90Strides {
  i64 row;  ///< Where rows are scattered, the image.
  i64 column, inner_batch, outer_batch;
};

struct Sm90Sizes {
  TileSchedule schedule;
  Sm90Depth depth;
  Sm90Pixels pixels;
  RingLayout layout;
  int m, n;
  int columns_per_batch;
  int prefetch_steps, prefetch_stride;
  int staging;  ///< Its offset in shared memory, after the stages.
  int filler;
  Sm90Strides out_strides, addend_strides;
};

struct Sm90Params : Sm90Sizes {
  EpilogueParams epilogue;
  float* statistics;
};

/// Scales or zero points, each for some lines and some of the kernel's blocks of the depth.
struct Sm90Scales {
  const void* data;
  int batch_stride, line_stride, depth_stride;
  Divisor lines, blocks;
  int last_line, last_block;
};

/// What only a scaled or a grouped product needs.
struct Sm90ScaledParams : Sm90Params {
  Sm90Scales a_scale, b_scale, zeros;
  float* out_scales;
  Sm90Strides out_scale_strides;
  Groups groups;
  Divisor across;  ///< The clusters' tiles in a row.
  int listing;     ///< The offset in shared memory of the list of groups.
  const char* gathered;
  int gathered_pitch, gathered_bytes;  ///< Of a row of A.
};

/// A phase, along one dimension. All phases slide over the same pixels of dy, so one im2col map serves them.
struct Sm90Phase {
  int count;  ///< Of its taps. There may be none.
  Divisor taps;
  int first_tap;    ///< Counted through the whole filter.
  int first_shift;  ///< How far that tap looks from the map's corner.
  int first_pixel;  ///< Of dx.
};

/// Where single elements of A and of a split B lie. A row of A is an image if it has windows, and a column its depth.
struct Sm90Sources {
  const float* a;
  const u16* b;
  Sm90Strides a_strides, b_strides;
  i64 pixel_strides[3];
  int extent[3];
  int channels;
};

/// What only a data gradient, a scattered output or true f32 needs. Lists run from the innermost dimension outwards.
struct Sm90ExtendedParams : Sm90ScaledParams {
  static constexpr int most_phases = 16;

  i64 out_pixel_strides[3], addend_pixel_strides[3];
  int out_extent[3], out_spacing[3];
  int tap_step[3];
  Divisor phase_counts[3];
  Sm90Phase phases[3][most_phases];
  Sm90Sources sources;
};

/// The third coordinate of every map is the outer batch index or the filter tap, and the fourth the inner batch index.
struct Sm90Maps {
  TensorMap a, b, out;
};

/// The copy engine reads the maps where the launch put them, so they stand apart from what a kernel may copy.
template <class Params>
struct Sm90Arguments {
  Sm90Maps maps;
  Params params;
};

/// Takes a weight gradient's partial sums, [slice][filter][tap][padded channel], to dw.
struct Sm90ReduceParams {
  static constexpr int width = 4;

  Slices slices;
  Divisor padded_channels, taps[3];
  int channels;
  bool whole_vectors;
  i64 channel_stride, tap_strides[3], filter_stride;
  void* out;
};

}  // namespace strop::cuda
