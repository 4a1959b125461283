// Hopper's streaming convolution. Each warpgroup is a team, and feeds its own ring; they share only the weights.
//
//   global --TMA, whose bounds give the padding--> a ring of tiles with their halos --wgmma--> sums --> global
//
// The swizzle follows the address in shared memory, so a descriptor can start at any pixel, and a tap costs no copy.
#include "cuda/hopper/ptx.cuh"
#include "cuda/hopper/wgmma.cuh"
#include "gpu/shared/stream.cuh"

namespace strop::cuda {

static_assert(spec.team_warps == 4 && spec.pixel_bytes == spec.row_bytes());

class WgmmaEngine {
 public:
  /// The whole block calls it.
  __forceinline__ WgmmaEngine(const Sm90StreamParams& given, int team, int warp)
      : p_(given.stream),
        map_(given.x),
        shared_(isa::shared_memory()),
        base_(isa::shared_address(shared_)),
        team_(team),
        loads_(warp == 0),
        ahead_(p_, stream_of(p_, team)) {
    if (threadIdx.x <= spec.teams * spec.stages) barrier(threadIdx.x).initialize(1);
    for (int byte = spec.zeros_at() + threadIdx.x * 16; byte < spec.barriers_at(); byte += spec.threads() * 16)
      isa::clear_shared(base_ + byte);
    if (threadIdx.x == 0) isa::prefetch_descriptor(map_);
    isa::Barrier::publish();
    __syncthreads();

    if (!p_.settled) isa::await_earlier_grids();
    if (threadIdx.x == 0) {
      weights().arrive_expecting(spec.slice_bytes());
      isa::load_bytes(base_ + spec.weights_at(), Slice(p_).packed(p_), spec.slice_bytes(), weights());
    }
    isa::await_earlier_grids();
#pragma unroll 1
    for (int stage = 0; stage < spec.stages; ++stage) load(stage);
  }

  __forceinline__ const char* await_weights() const {
    weights().wait(0);
    return shared_ + spec.weights_at();
  }

  __forceinline__ void multiply(StreamSums& sums, const Walk& walk) {
#pragma unroll
    for (auto& strip : sums) wgmma::settle(strip);
    if (waits_ && team_ > 0) isa::sync_named(8 + team_, 2 * wgmma::threads);
    int part = 0, read = 0;
#pragma unroll 1
    do {
      const int stage = next_stage();
      if constexpr (spec.affine) {
        apply_prologue<true>(p_, shared_ + (address(stage) - base_), walk.corner(p_, part),
                             threadIdx.x % wgmma::threads);
        isa::publish_shared();
        isa::sync_named(1 + team_, wgmma::threads);
      }
      wgmma::begin();
      multiply_part(sums, address(stage), base_ + spec.weights_at() + part * spec.part_bytes());
      wgmma::commit();
      wgmma::await<1>();
      if (part > 0) refill(read);
      read = stage;
    } while (++part < spec.parts());
    start_next_team();
    wgmma::await<0>();
#pragma unroll
    for (auto& strip : sums) wgmma::settle(strip);
    refill(read);
  }

  __forceinline__ void skip() {
#pragma unroll 1
    for (int part = 0; part < spec.parts(); ++part) refill(next_stage());
  }

  __forceinline__ void start_next_team() {
    if (waits_ && team_ + 1 < spec.teams) isa::arrive_named(9 + team_, 2 * wgmma::threads);
    waits_ = false;
  }

 private:
  __forceinline__ void multiply_part(StreamSums& sums, u32 stage, u32 weights) const {
    constexpr int panel_steps = spec.slots() * spec.row_bytes() / wgmma::depth_bytes;
    const u64 pixels = wgmma::describe<spec.row_bytes(), 0, spec.octet_bytes()>(stage);
    const u64 filters = wgmma::describe < spec.row_bytes(), spec.pairs_taps() ? spec.slot_bytes() : 0 > (weights);
#pragma unroll
    for (int step = 0; step < spec.panels * panel_steps; ++step) {
      const int panel = step / panel_steps, depth = step % panel_steps * wgmma::depth_bytes;
      const int slot = depth / spec.row_bytes(), byte = depth % spec.row_bytes();
      const int tap = spec.tap_offset(spec.tap_in(slot));
#pragma unroll
      for (int strip = 0; strip < spec.strips; ++strip) {
        const int offset = panel * spec.panel_bytes() + tap + strip * spec.strip_width() * spec.row_bytes() + byte;
        u64 a = wgmma::moved(pixels, offset);
        if constexpr (spec.pairs_taps()) {
          a = wgmma::with_halves_apart(a, slot + 1 < spec.taps() ? spec.tap_offset(spec.tap_in(slot + 1)) - tap
                                                                 : base_ + spec.zeros_at() - stage - offset);
        }
        wgmma::multiply<spec.input, false, false>(
            sums[strip], a, wgmma::moved(filters, (panel * spec.slots() + slot) * spec.slot_bytes() + byte), true);
      }
    }
  }

  __forceinline__ isa::Barrier barrier(int index) const {
    return {base_ + spec.barriers_at() + index * isa::Barrier::bytes};
  }
  __forceinline__ isa::Barrier weights() const { return barrier(spec.teams * spec.stages); }
  __forceinline__ isa::Barrier full(int stage) const { return barrier(team_ * spec.stages + stage); }
  __forceinline__ u32 address(int stage) const { return base_ + (team_ * spec.stages + stage) * spec.stage_bytes(); }

  __forceinline__ int next_stage() {
    const int stage = stage_;
    full(stage).wait(parity_);
    if (++stage_ == spec.stages) stage_ = 0, parity_ ^= 1;
    return stage;
  }

  __forceinline__ void refill(int stage) {
    isa::sync_named(1 + team_, wgmma::threads);
    load(stage);
  }

  __forceinline__ void load(int stage) {
    constexpr int boxes = spec.panels * spec.across.stride;
    if (!loads_ || !ahead_.more()) return;
    const StageCorner at = ahead_.corner(p_);
    if (isa::elect_one()) {
      full(stage).arrive_expecting(boxes * spec.halo_height() * spec.halo_width() * spec.row_bytes());
#pragma unroll
      for (int box = 0; box < boxes; ++box) {
        isa::load_box(address(stage) + box * spec.phase_bytes(), map_, full(stage),
                      {at.channel + box / spec.across.stride * spec.panel_channels,
                       at.column + box % spec.across.stride, at.row, at.plane, at.image});
      }
    }
    ahead_.advance(p_);
  }

  const StreamParams& p_;
  const TensorMap& map_;
  char* shared_;
  u32 base_;
  int team_;
  bool loads_;
  bool waits_ = p_.staggered;
  Lookahead ahead_;
  int stage_ = 0, parity_ = 0;
};

extern "C" __global__ void __launch_bounds__(spec.threads(), 1) convolve(Sm90StreamParams const __grid_constant__ p) {
  const int warp = isa::kept(threadIdx.x / warp_size);
  WgmmaEngine engine(p, warp / 4, warp % 4);
  stream_planes(p.stream, engine, warp / 4, warp % 4);
  engine.start_next_team();
}

}  // namespace strop::cuda
