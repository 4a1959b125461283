// Moves a tile of 16-bit values through registers to shared memory, where each line runs along the depth as a `Factor`
// wants it. No load from there can transpose, so a tile that lies the other way is transposed in the registers.
#pragma once

#include "gpu/device/element.cuh"
#include "hip/matrix/staging_spec.hpp"

namespace strop::gpu {

template <StagingPlan plan>
class Stager {
  static constexpr int vector = plan.walk.vector, run = plan.run();
  using Loaded = typename Choose<vector == 1, u16, isa::Words<ceil_div(vector, 2)>>::Type;
  static_assert(plan.loads() <= 32);

 public:
  /// The first of those that this thread takes in a turn.
  static __forceinline__ int line(int turn) {
    return piece(turn) / plan.pieces_in_line() * (plan.walk.along_depth ? 1 : vector);
  }
  static __forceinline__ int depth(int turn) {
    return piece(turn) % plan.pieces_in_line() * (plan.walk.along_depth ? vector : run);
  }

  /// `source_of(turn, depth)` is null for zeros. `any_vector` is loaded then, so that there is no branch to wait at.
  template <class SourceOf>
  __forceinline__ void fetch(const void* any_vector, SourceOf source_of) {
    present_ = 0;
#pragma unroll
    for (int i = 0; i < plan.loads(); ++i) {
      const u16* const source = source_of(i / run, depth(i / run) + i % run);
      loaded_[i] = isa::load_global<Loaded>(source != nullptr ? source : any_vector);
      present_ |= u32{source != nullptr} << i;
    }
  }

  /// `place_of(depth)` may reorder whole runs.
  template <class PlaceOf>
  __forceinline__ void store(char* tile, PlaceOf place_of) const {
#pragma unroll
    for (int turn = 0; turn < plan.turns(); ++turn) {
      const auto at = [&](int lines_on) {
        return tile + swizzled(plan.row_bytes(), line(turn) + lines_on, 2 * place_of(depth(turn)));
      };
      if constexpr (plan.walk.along_depth) {
        *reinterpret_cast<Loaded*>(at(0)) = value(turn);
      } else {
#pragma unroll
        for (int j = 0; j < vector; ++j) {
          Vector<u32, ceil_div(run, 2)> pairs;
#pragma unroll
          for (int i = 0; i < run; i += 2)
            pairs.at[i / 2] = element(turn * run + i, j) | element(turn * run + i + 1, j) << 16;
          *reinterpret_cast<decltype(pairs)*>(at(j)) = pairs;
        }
      }
    }
  }

  __forceinline__ void store(char* tile) const {
    store(tile, [](int depth) { return depth; });
  }

 private:
  /// Where the threads outnumber what is left, they repeat the first pieces.
  static __forceinline__ u32 piece(int turn) {
    const u32 index = turn * plan.threads + threadIdx.x % plan.threads;
    return (turn + 1) * plan.threads <= plan.pieces() ? index : index % plan.pieces();
  }

  __forceinline__ Loaded value(int load) const { return (present_ >> load & 1) != 0 ? loaded_[load] : Loaded{}; }

  __forceinline__ u32 element(int load, int j) const {
    if constexpr (vector == 1) return value(load);
    if constexpr (vector != 1) return value(load)[j / 2] >> j % 2 * 16 & 0xffff;
  }

  Loaded loaded_[plan.loads()];
  u32 present_;
};

}  // namespace strop::gpu
