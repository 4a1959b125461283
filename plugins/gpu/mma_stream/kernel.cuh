// The streaming convolution for `isa::mma`. A block is one team.
//
//   global --copy_async--> a ring of tiles with their halos --load_matrices, once for each tap--> mma --> global
#include "gpu/shared/stream.cuh"

namespace strop::gpu {

class MmaEngine {
  using A = MatrixAddress<Side::a, true>;
  using B = MatrixAddress<Side::b, true>;

 public:
  __forceinline__ MmaEngine(const StreamParams& p, int warp)
      : p_(p), shared_(isa::shared_memory()), ahead_(p, stream_of(p, 0)) {
    const StripPixel pixel(warp, A::line());
    a_ = (pixel.row * spec.down.stride * spec.halo_width() + pixel.column) * spec.pixel_bytes;
    if (!p.settled) isa::await_earlier_grids();
#pragma unroll 4
    for (int byte = threadIdx.x * 16; byte < spec.slice_bytes(); byte += spec.threads() * 16)
      isa::copy_async<16>(shared_ + spec.weights_at() + byte, Slice(p).packed(p) + byte, true);
    isa::commit_copies();
    isa::await_earlier_grids();
#pragma unroll 1
    for (int stage = 0; stage < spec.stages - 1; ++stage) load(stage);
  }

  __forceinline__ const char* await_weights() const {
    isa::await_copies<spec.stages - 1>();
    __syncthreads();
    return shared_ + spec.weights_at();
  }

  __forceinline__ void multiply(StreamSums& sums, const Walk& walk) {
#pragma unroll 1
    for (int part = 0; part < spec.parts(); ++part) {
      char* const stage = next_stage();
      if constexpr (spec.affine) {
        apply_prologue<false>(p_, stage, walk.corner(p_, part), threadIdx.x);
        __syncthreads();
      }
      const char* a = stage + a_;
      const char* b = shared_ + spec.weights_at() + part * spec.part_bytes();
#pragma unroll 1
      for (int panel = 0; panel < spec.panels; ++panel, a += spec.panel_bytes()) {
#pragma unroll
        for (int slot = 0; slot < spec.taps(); ++slot)
          multiply_tap(sums, a + spec.tap_offset(spec.tap_in(slot)), b + slot * spec.slot_bytes());
        b += spec.slots() * spec.slot_bytes();
      }
    }
  }

  __forceinline__ void skip() {
#pragma unroll 1
    for (int part = 0; part < spec.parts(); ++part) next_stage();
  }

 private:
  static __forceinline__ void multiply_tap(StreamSums& sums, const char* a, const char* b) {
    constexpr int words = spec.pairs_taps() ? 2 : 4;
#pragma unroll
    for (int byte = 0; byte < spec.row_bytes(); byte += 32) {
      u32 pixels[spec.strips][words];
#pragma unroll
      for (int strip = 0; strip < spec.strips; ++strip) {
        isa::load_matrices(pixels[strip], a + strip * spec.strip_width() * spec.pixel_bytes + byte +
                                              (spec.pairs_taps() ? 0 : 2 * A::depth()));
      }
      const char* line =
          b + (spec.pairs_taps() ? 16 * A::line() : swizzled(spec.row_bytes(), B::line(), byte + 2 * B::depth()));
#pragma unroll
      for (int column = 0; column < spec.columns(); column += 16) {
        u32 weights[words];
        isa::load_matrices(weights, line + column * spec.row_bytes());
#pragma unroll
        for (int i = 0; i < 2 * spec.strips; ++i) {
          if (column + i % 2 * 8 < spec.stacked * spec.filters)
            add(sums[i / 2].fragments[0][column / 8 + i % 2], pixels[i / 2], weights + i % 2 * words / 2);
        }
      }
    }
  }

  static __forceinline__ void add(Fragment& sums, const u32 (&a)[4], const u32* b) {
    multiply_add<spec.input>(sums, a, b[0], b[1]);
  }

  static __forceinline__ void add(Fragment& sums, const u32 (&a)[2], const u32* b) {
    multiply_add<spec.input>(sums, a, b[0]);
  }

  /// Waits for it, and refills the one before it.
  __forceinline__ char* next_stage() {
    isa::await_copies<spec.stages - 2>();
    __syncthreads();
    load(stage_);
    stage_ = stage_ + 1 == spec.stages ? 0 : stage_ + 1;
    return shared_ + stage_ * spec.stage_bytes();
  }

  __forceinline__ void load(int stage) {
    constexpr u32 panel_vectors = spec.row_bytes() / 16;
    constexpr u32 vectors = spec.panels * panel_vectors;
    constexpr u32 width = spec.halo_width() * spec.across.stride;
    if (ahead_.more()) {
      const StageCorner corner = ahead_.corner(p_);
      const bool in_plane = static_cast<u32>(corner.plane) < p_.walk.input;
      const u16* first = static_cast<const u16*>(p_.x) + corner.image * p_.batch.x + corner.plane * p_.walk.x +
                         corner.row * p_.down.x + corner.column * p_.across.x + corner.channel;
      const int channels = (Slice(p_).group + 1) * p_.channel.input - corner.channel;
#pragma unroll 2
      for (u32 at = threadIdx.x; at < spec.halo_height() * width * vectors; at += spec.threads()) {
        const int vector = at % vectors, column = at / vectors % width, row = at / vectors / width;
        const bool valid = in_plane && vector * 8 < channels &&
                           static_cast<u32>(corner.column + column) < p_.across.input &&
                           static_cast<u32>(corner.row + row) < p_.down.input;
        char* to = shared_ + stage * spec.stage_bytes() + vector / panel_vectors * spec.panel_bytes() +
                   column % spec.across.stride * spec.phase_bytes() +
                   (row * spec.halo_width() + column / spec.across.stride) * spec.pixel_bytes +
                   vector % panel_vectors * 16;
        isa::copy_async<16>(to, first + (valid ? row * p_.down.x + column * p_.across.x + vector * 8 : 0), valid);
      }
      ahead_.advance(p_);
    }
    isa::commit_copies();
  }

  const StreamParams& p_;
  char* shared_;
  Lookahead ahead_;
  int a_;
  int stage_ = spec.stages - 1;
};

extern "C" __global__ void __launch_bounds__(spec.threads()) convolve(StreamParams const __grid_constant__ p) {
  const int warp = threadIdx.x / warp_size;
  MmaEngine engine(p, warp);
  stream_planes(p, engine, 0, warp);
}

}  // namespace strop::gpu
