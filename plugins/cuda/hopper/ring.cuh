#pragma once

#include "cuda/hopper/ptx.cuh"
#include "cuda/hopper/ring_spec.hpp"
#include "fragment.cuh"

namespace strop::cuda {

/// A position in the ring. The producer fills a stage once it is `empty`, and consumers read it once it is `full`.
/// Addresses move by addition, since one thread's pace through this loop can limit a small tile.
template <RingSpec ring>
class StageRing {
 public:
  static constexpr int b_bytes = ring.b_bytes;

  /// `peers` has a bit for each block that fills a part of this one's stages, or none if that is only this one.
  __forceinline__ StageRing(const RingLayout& layout, u32 peers)
      : layout_(layout), peers_(ring.may_share ? peers : 0), base_(isa::shared_address(isa::shared_memory())) {
    rewind();
  }

  __forceinline__ bool is_shared() const { return peers_ != 0; }

  /// Called by one thread of each of four warps. A stage is empty when every warp that reads it has let go, in all
  /// the peers.
  __forceinline__ void initialize(int warp) {
#pragma unroll 1
    for (int stage = warp; stage < layout_.stages; stage += 4) {
      full_.address = base_ + layout_.barriers + stage * RingLayout::barrier_bytes;
      full().initialize(1 + ring.copiers);
      empty().initialize(ring.readers * larger(__popc(peers_), 1));
    }
    isa::Barrier::publish();
  }

  __forceinline__ int a_rows() const { return layout_.a_rows; }
  __forceinline__ int a_bytes() const { return layout_.a_rows * ring.a_row_bytes; }
  __forceinline__ u32 a() const { return a_; }
  __forceinline__ u32 b() const { return b_; }
  __forceinline__ isa::Barrier full() const { return full_; }
  __forceinline__ isa::Barrier empty() const { return {full_.address + isa::Barrier::bytes}; }

  __forceinline__ void await_full() const { full().wait(parity_); }
  __forceinline__ void await_empty() const { empty().wait(parity_ ^ 1); }

  /// Called by each warp that has read the stage whose `empty` barrier this is.
  __forceinline__ void release(isa::Barrier empty) const {
    empty.arrive_if(peers_ == 0 && lane() == 0);
    if constexpr (ring.may_share) empty.arrive_in_if(lane(), (peers_ >> lane() & 1) != 0);
  }

  /// A resident B follows the steps of the tile, not the stages.
  __forceinline__ void start_tile() { b_ = base_ + layout_.b + (layout_.resident ? 0 : stage_ * b_bytes); }

  __forceinline__ void advance() {
    a_ += a_bytes();
    b_ += b_bytes;
    full_.address += RingLayout::barrier_bytes;
    if (++stage_ < layout_.stages) return;
    parity_ ^= 1;
    rewind();
    if (!layout_.resident) b_ = base_ + layout_.b;
  }

  __forceinline__ void skip(int steps) {
    for (stage_ += steps; stage_ >= layout_.stages; stage_ -= layout_.stages) parity_ ^= 1;
    a_ = base_ + stage_ * a_bytes();
    full_.address = base_ + layout_.barriers + stage_ * RingLayout::barrier_bytes;
  }

 private:
  __forceinline__ void rewind() {
    stage_ = 0;
    a_ = base_;
    full_.address = base_ + layout_.barriers;
  }

  const RingLayout& layout_;
  u32 peers_;
  u32 base_, a_, b_ = 0;
  isa::Barrier full_;
  int stage_;
  int parity_ = 0;
};

}  // namespace strop::cuda
