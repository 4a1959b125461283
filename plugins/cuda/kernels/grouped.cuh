// Depthwise and small-group convolution on tensor cores. A block walks down a strip of the images, row by row.
//
//   global --cp.async--> a ring of input rows --ldmatrix--> mma --> one open sum for each filter row --> an output row
//                                                                                         in shared memory --> global
//
// A warp owns a few channels and keeps their weights in registers, block-diagonal where groups are smaller than 8. So
// each input is loaded once for each filter column and serves every filter row.
#include "cuda/kernels/direct.cuh"

namespace strop::cuda {

inline constexpr int fragments = spec.columns / 16;
inline constexpr int octets = spec.warp_out / 8;
inline constexpr int unit_slices = spec.unit_in() / 8;

static_assert(spec.unit_out() % spec.warp_out == 0 && spec.block_out() % spec.unit_out() == 0 && spec.stages >= 2);
static_assert(spec.stages % spec.open_rows() == 0);

/// Registers run over filter rows, slices, and octets of output channels.
struct WeightLayout {
  static constexpr int registers = spec.weight_registers();

  static constexpr int index(int row, int slice, int octet) { return (row * spec.slices() + slice) * octets + octet; }

  static __forceinline__ WeightPlace locate(const DirectParams& p, int share, int index, int half) {
    const int slice = index / octets % spec.slices();
    const int filter = share * spec.warp_out + index % octets * 8 + lane() / 4;
    const int channel = slice % unit_slices * 8 + lane() % 4 * 2 + half;
    return {filter < p.filters && channel / spec.group_in == filter % spec.unit_out() / spec.group_out,
            offset(p.w_strides, filter, channel % spec.group_in, index / octets / spec.slices(), slice / unit_slices)};
  }
};

/// One multiply-add, which is cheaper than moving a 64-bit address on.
template <class Element>
__forceinline__ Element* rows_on(Element* first, int rows, const ImageStrides& strides) {
  return reinterpret_cast<Element*>(reinterpret_cast<u64>(first) +
                                    i64{rows} * (strides.row * static_cast<int>(sizeof(Element))));
}

struct Block {
  int channels, first_column, first_row, rows;

  __forceinline__ explicit Block(const GroupedParams& p) {
    const Division first = p.channel_blocks.divide(blockIdx.x);
    const auto [tile, strip] = p.strips.divide(first.quotient);
    channels = first.remainder;
    first_column = tile * spec.columns;
    first_row = strip * p.strip_rows;
    rows = smaller(p.strip_rows, p.out_height - first_row);
  }

  /// Of this warp, among all along the filters.
  __forceinline__ int share() const { return channels * spec.warps + threadIdx.x / warp_size; }
};

/// One thread's part in filling the ring. A step is the `stride.rows` input rows from one output row to the next.
class Fetcher {
  static constexpr int per_pixel = spec.block_in() / 8;
  static constexpr int vectors = spec.columns_in() * per_pixel;
  static constexpr int loads = ceil_div(vectors, spec.threads());

 public:
  __forceinline__ Fetcher(const GroupedParams& p, const Block& block, char* ring)
      : top_(block.first_row * spec.stride.rows - p.top),
        end_(smaller(p.height, larger(0, top_ + (block.rows - 1) * spec.stride.rows +
                                             (spec.filter.rows - 1) * spec.dilation.rows + 1))) {
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      const u32 vector = threadIdx.x + i * spec.threads();
      const int channel = block.channels * spec.block_in() + vector % per_pixel * 8;
      const auto [image, padded] = p.pitch_in.divide(block.first_column * spec.stride.columns + vector / per_pixel);
      valid_[i] =
          ptx::kept_by_lane(image < p.images && static_cast<u32>(padded - p.left) < p.width && channel < p.channels);
      from_[i] = ptx::whole(static_cast<const u16*>(p.x) + offset(p.x_strides, image, 0, 0, padded - p.left) + channel);
      to_[i] = ptx::kept_by_lane(ring + spec.place(vector / per_pixel, vector % per_pixel * 16));
    }
  }

  /// Rows of padding are neither loaded nor multiplied.
  __forceinline__ bool has_row(int step, int row) const { return static_cast<u32>(y(step, row)) < end_; }

  __forceinline__ void fetch(const GroupedParams& p, int step, int stage) const {
#pragma unroll
    for (int row = 0; row < spec.stride.rows; ++row) {
#pragma unroll
      for (int i = 0; i < loads; ++i) {
        if (has_row(step, row) && (i < vectors / spec.threads() || threadIdx.x < vectors % spec.threads())) {
          ptx::copy_async<16>(to_[i] + stage * spec.stage_bytes() + row * spec.row_bytes(),
                              rows_on(from_[i], y(step, row), p.x_strides), valid_[i]);
        }
      }
    }
    ptx::commit_copies();
  }

 private:
  __forceinline__ int y(int step, int row) const { return top_ + step * spec.stride.rows + row; }

  int top_;
  u32 end_;
  const u16* from_[loads];
  char* to_[loads];
  bool valid_[loads];
};

using Row = float[fragments][octets][4];

/// A warp's unfinished output rows. They take turns in one array of registers, as the input rows do in the ring;
/// `turn` is the current stage, and must be known at compile time.
class OpenRows {
 public:
  __forceinline__ explicit OpenRows(char* ring) {
    const int unit = threadIdx.x / warp_size * spec.warp_out / spec.unit_out();
#pragma unroll
    for (int i = 0; i < ceil_div(spec.slices(), 2); ++i) {
      const u32 slice = smaller(2 * i + lane() / 16, spec.slices() - 1);
      reads_[i] = ptx::kept_by_lane(
          ring + spec.place(lane() % 16 * spec.stride.columns + slice / unit_slices * spec.dilation.columns,
                            (unit * unit_slices + slice % unit_slices) * 16));
    }
  }

  __forceinline__ void add(int turn, int row_in_step, const Weights<WeightLayout>& weights) {
#pragma unroll
    for (int slice = 0; slice < spec.slices(); slice += 2) {
      const bool pair = slice + 1 < spec.slices();
      const char* start = reads_[slice / 2] + turn * spec.stage_bytes() + row_in_step * spec.row_bytes();
#pragma unroll
      for (int fragment = 0; fragment < fragments; ++fragment) {
        u32 deep[4];
        u32 shallow[2];
        if (pair) ptx::load_matrices(deep, start + fragment * 16 * spec.pixel_bytes());
        if (!pair) ptx::load_matrices(shallow, start + fragment * 16 * spec.pixel_bytes());
#pragma unroll
        for (int row = spec.filter.rows - 1; row >= 0; --row) {
          if (row * spec.dilation.rows % spec.stride.rows != row_in_step) continue;
#pragma unroll
          for (int octet = 0; octet < octets; ++octet) {
            auto& sum = aged(turn, row * spec.dilation.rows / spec.stride.rows)[fragment][octet];
            const int first = WeightLayout::index(row, slice, octet);
            if (pair) ptx::mma<spec.input>(sum, deep, weights[first], weights[first + octets]);
            if (!pair) ptx::mma<spec.input>(sum, shallow, weights[first]);
          }
        }
      }
    }
  }

  __forceinline__ void open(int turn) {
#pragma unroll
    for (int i = 0; i < fragments * octets * 4; ++i) aged(turn, 0)[i / 4 / octets][i / 4 % octets][i % 4] = 0;
  }

  __forceinline__ Row& aged(int turn, int age) { return sums_[(turn + spec.open_rows() - age) % spec.open_rows()]; }

 private:
  Row sums_[spec.open_rows()] = {};
  const char* reads_[ceil_div(spec.slices(), 2)];  ///< This lane's row of the matrices of each pair of slices.
};

/// Gathers the warps' channels of an output row in shared memory, so that whole pixels reach global memory.
class Writer {
  static constexpr DType type = spec.epilogue.out;
  static constexpr int stores = ceil_div(spec.columns * spec.out_vectors(), spec.threads());

 public:
  __forceinline__ Writer(const GroupedParams& p, const Block& block, char* rows)
      : p_(p),
        block_(block),
        pairs_(ptx::kept_by_lane(rows + lane() / 4 * spec.out_pixel_bytes() +
                                 (threadIdx.x / warp_size * spec.warp_out + lane() % 4 * 2) * size_of(type))) {
#pragma unroll
    for (int i = 0; i < 2 * octets; ++i) {
      channels_[i] = Epilogue<spec.epilogue>{p.epilogue}.channel(smaller(filter(i / 2) + i % 2, p.filters - 1));
    }
#pragma unroll
    for (int i = 0; i < stores; ++i) {
      const u32 vector = threadIdx.x + i * spec.threads();
      from_[i] = ptx::kept_by_lane(rows + vector / spec.out_vectors() * spec.out_pixel_bytes() +
                                   vector % spec.out_vectors() * 16);
      const int channel = block.channels * spec.block_out() + vector % spec.out_vectors() * (16 / size_of(type));
      const auto [image, column] = p.pitch_out.divide(block.first_column + vector / spec.out_vectors());
      valid_[i] = ptx::kept_by_lane(vector < spec.columns * spec.out_vectors() && image < p.images &&
                                    column < p.out_width && channel < p.filters);
      to_[i] = static_cast<Storage<type>*>(p.epilogue.out) + offset(p.out_strides, image, 0, block.first_row, column) +
               channel;
    }
  }

  __forceinline__ void finish(int row, const Row& sums) const {
    const Epilogue<spec.epilogue> epilogue{p_.epilogue};
#pragma unroll
    for (int i = 0; i < 2 * fragments; ++i) {
      const int pixel = i * 8 + lane() / 4;
#pragma unroll
      for (int octet = 0; octet < octets; ++octet) {
        float pair[2] = {};
        if (epilogue.reads_addend()) load_addend(pair, row, pixel, filter(octet));
#pragma unroll
        for (int j = 0; j < 2; ++j)
          pair[j] = epilogue.finish(sums[i / 2][octet][i % 2 * 2 + j], channels_[2 * octet + j], pair[j]);
        store<type, Epilogue<spec.epilogue>::rectify>(pairs_ + buffer(row) + i * 8 * spec.out_pixel_bytes(), octet * 8,
                                                      pair);
      }
    }
  }

  /// A barrier lies between a row's `finish` and this.
  __forceinline__ void write(int row) const {
#pragma unroll
    for (int i = 0; i < stores; ++i) {
      if (!valid_[i]) continue;
      ptx::store_global(rows_on(to_[i], row, p_.out_strides),
                        Vector<u32, 4>(*reinterpret_cast<const Vector<u32, 4>*>(from_[i] + buffer(row))).at);
    }
  }

 private:
  static __forceinline__ int buffer(int row) { return (row & 1) * spec.out_row_bytes(); }

  __forceinline__ int filter(int octet) const { return block_.share() * spec.warp_out + octet * 8 + lane() % 4 * 2; }

  __forceinline__ void load_addend(float (&pair)[2], int row, int pixel, int channel) const {
    const auto [image, column] = p_.pitch_out.divide(block_.first_column + pixel);
    if (image >= p_.images || column >= p_.out_width || channel >= p_.filters) return;
    load<spec.epilogue.addend>(pair, p_.epilogue.addend,
                               offset(p_.addend_strides, image, channel, block_.first_row + row, column));
  }

  const GroupedParams& p_;
  const Block& block_;
  char* pairs_;  ///< Where this lane's first two sums go.
  Channel channels_[2 * octets];
  const char* from_[stores];
  Storage<type>* to_[stores];
  bool valid_[stores];
};

extern "C" __global__ void __launch_bounds__(spec.threads(), spec.resident_blocks())
    convolve(GroupedParams const __grid_constant__ p) {
  constexpr int lag = spec.open_rows() - 1;
  const Block block(p);
  char* shared = ptx::shared_memory();
  const Fetcher fetcher(p, block, shared);
  Weights<WeightLayout> weights;
  weights.prefetch(p, block.share());
  ptx::await_earlier_grids();

#pragma unroll
  for (int step = 0; step < spec.stages - 1; ++step) fetcher.fetch(p, step, step);
  weights.load(p, block.share());
  const Writer writer(p, block, shared + spec.stages * spec.stage_bytes());
  OpenRows rows(shared);
  const int steps = block.rows + lag;
#pragma unroll 1
  for (int first = 0;; first += spec.stages) {
#pragma unroll
    for (int turn = 0; turn < spec.stages; ++turn) {
      const int step = first + turn;
      ptx::await_copies<spec.stages - 2>();
      __syncthreads();
      fetcher.fetch(p, step + spec.stages - 1, (turn + spec.stages - 1) % spec.stages);
      rows.open(turn);
#pragma unroll
      for (int row = 0; row < spec.stride.rows; ++row) {
        if (fetcher.has_row(step, row)) rows.add(turn, row, weights);
      }
      if (step > lag) writer.write(step - lag - 1);  // While the tensor cores work.
      if (step >= lag) writer.finish(step - lag, rows.aged(turn, lag));
      if (step + 1 < steps) continue;
      __syncthreads();
      return writer.write(step - lag);
    }
  }
}

extern "C" __global__ void prepare(GroupedParams const __grid_constant__ p) { Weights<WeightLayout>::prepare(p); }

}  // namespace strop::cuda
