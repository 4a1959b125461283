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

  __forceinline__ StageRing(const RingLayout& layout, bool paired)
      : layout_(layout), paired_(ring.may_pair && paired), base_(isa::shared_address(isa::shared_memory())) {
    rewind();
  }

  __forceinline__ bool paired() const { return paired_; }

  /// Called by one thread of each of four warps. A stage is empty when every warp that reads it has let go, in both
  /// blocks of a pair.
  __forceinline__ void initialize(int warp) {
#pragma unroll 1
    for (int stage = warp; stage < layout_.stages; stage += 4) {
      full_.address = base_ + layout_.barriers + stage * RingLayout::barrier_bytes;
      full().initialize(1);
      empty().initialize(ring.readers * (paired_ ? 2 : 1));
    }
    isa::Barrier::publish();
  }

  __forceinline__ int a_bytes() const { return layout_.a_rows * ring.a_row_bytes; }
  __forceinline__ u32 a() const { return a_; }
  __forceinline__ u32 b() const { return b_; }
  __forceinline__ isa::Barrier full() const { return full_; }
  __forceinline__ isa::Barrier empty() const { return {full_.address + isa::Barrier::bytes}; }

  __forceinline__ void await_full() const { full().wait(parity_); }
  __forceinline__ void await_empty() const { empty().wait(parity_ ^ 1); }

  /// Called by each warp that has read the stage whose `empty` barrier this is.
  __forceinline__ void release(isa::Barrier empty) const {
    empty.arrive_if(!paired_ && lane() == 0);
    if constexpr (ring.may_pair) empty.arrive_in_if(lane(), paired_ && lane() < 2);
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
  bool paired_;
  u32 base_, a_, b_ = 0;
  isa::Barrier full_;
  int stage_;
  int parity_ = 0;
};

}  // namespace strop::cuda
