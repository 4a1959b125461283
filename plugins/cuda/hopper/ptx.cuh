// Hopper's barriers, tensor copies and clusters, one function each. Shared memory is addressed by 32-bit offsets.
#pragma once

#include "cuda/hopper/tensor_map_spec.hpp"
#include "instructions.cuh"

namespace strop::gpu::isa {

/// True in one lane of the warp, in a way that lets the compiler keep that lane's values in uniform registers.
__forceinline__ bool elect_one() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

/// For an address whose origin the compiler cannot see.
template <class Element>
__forceinline__ Element* in_global_memory(Element* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Each sets the registers of every thread of a warpgroup. A block's total must not grow.
template <int count>
__forceinline__ void give_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count>
__forceinline__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

// Clusters. A grid that has none counts as clusters of one block.

__forceinline__ int cluster_index() {
  int index;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
  return index;
}

__forceinline__ int rank_in_cluster() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Waits for every thread of the cluster that has not exited, and sees what they wrote.
__forceinline__ void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

/// The same without the memory fence, which is the costly part.
__forceinline__ void meet_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

/// The same place in another block's shared memory.
__forceinline__ u32 in_block(int rank, u32 address) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

__forceinline__ void store_remote(u32 address, const float* four) {
  asm volatile("st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(four[0]), "f"(four[1]),
               "f"(four[2]), "f"(four[3])
               : "memory");
}

// Barriers

__forceinline__ void sync_named(int name, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

__forceinline__ void arrive_named(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

struct Barrier {
  static constexpr int bytes = 8;

  u32 address;

  __forceinline__ void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  /// Makes initialised barriers visible to the copy engine and to the cluster.
  static __forceinline__ void publish() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
  }

  __forceinline__ void arrive_if(bool condition) const {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(address),
                 "r"(int{condition})
                 : "memory");
  }

  __forceinline__ void arrive_in_if(int rank, bool condition) const {
    asm volatile(
        "{.reg .pred p; .reg .b32 there; setp.ne.b32 p, %2, 0; @p mapa.shared::cluster.u32 there, %0, %1; "
        "@p mbarrier.arrive.shared::cluster.b64 _, [there];}" ::"r"(address),
        "r"(rank), "r"(int{condition})
        : "memory");
  }

  __forceinline__ void arrive_expecting(int copied_bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(copied_bytes) : "memory");
  }

  /// One of the expected arrivals, once this thread's earlier `copy_async` calls are done.
  __forceinline__ void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  /// Returns once the phase of this parity is over.
  __forceinline__ void wait(int parity) const {
    asm volatile(
        "{.reg .pred over; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra AGAIN;}" ::"r"(
            address),
        "r"(parity)
        : "memory");
  }
};

// Tensor copies. A load lands in each block of the cluster that has a bit in `sharers`, and counts at their barriers.
// With no bit it is this block's alone.

struct Coordinates {
  int inner, outer, third, fourth;
};

__forceinline__ void prefetch_descriptor(const cuda::TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

__forceinline__ void prefetch_box(const cuda::TensorMap& map, Coordinates at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map), "r"(at.inner),
               "r"(at.outer), "r"(at.third), "r"(at.fourth));
}

#define STROP_LOAD(mode, operands, ...)                                                                           \
  if (sharers != 0) {                                                                                             \
    asm volatile("cp.async.bulk.tensor." mode ".mbarrier::complete_tx::bytes.multicast::cluster " operands        \
                 ", %3;" ::"r"(to),                                                                               \
                 "l"(&map), "r"(full.address), "h"(sharers), __VA_ARGS__                                          \
                 : "memory");                                                                                     \
  } else {                                                                                                        \
    asm volatile("cp.async.bulk.tensor." mode ".mbarrier::complete_tx::bytes " operands ";" ::"r"(to), "l"(&map), \
                 "r"(full.address), "h"(sharers), __VA_ARGS__                                                     \
                 : "memory");                                                                                     \
  }

__forceinline__ void load_box(u32 to, const cuda::TensorMap& map, Barrier full, u16 sharers, Coordinates at) {
  STROP_LOAD("4d.shared::cluster.global", "[%0], [%1, {%4, %5, %6, %7}], [%2]", "r"(at.inner), "r"(at.outer),
             "r"(at.third), "r"(at.fourth))
}

/// Loads the pixels that one filter tap sees, starting from the output whose first tap is at `pixel` in `image`. Both
/// lists run from the innermost dimension outwards.
template <int rank>
__forceinline__ void load_pixels(u32 to, const cuda::TensorMap& map, Barrier full, u16 sharers, int channel,
                                 const int (&pixel)[3], int image, const int (&tap)[3]) {
  const u16 s = tap[0], r = tap[1], t = tap[2];
  if constexpr (rank == 1) {
    STROP_LOAD("3d.shared::cluster.global.im2col", "[%0], [%1, {%4, %5, %6}], [%2], {%7}", "r"(channel), "r"(pixel[0]),
               "r"(image), "h"(s))
  } else if constexpr (rank == 2) {
    STROP_LOAD("4d.shared::cluster.global.im2col", "[%0], [%1, {%4, %5, %6, %7}], [%2], {%8, %9}", "r"(channel),
               "r"(pixel[0]), "r"(pixel[1]), "r"(image), "h"(s), "h"(r))
  } else {
    STROP_LOAD("5d.shared::cluster.global.im2col", "[%0], [%1, {%4, %5, %6, %7, %8}], [%2], {%9, %10, %11}",
               "r"(channel), "r"(pixel[0]), "r"(pixel[1]), "r"(pixel[2]), "r"(image), "h"(s), "h"(r), "h"(t))
  }
}

#undef STROP_LOAD

__forceinline__ void load_box(u32 to, const cuda::TensorMap& map, Barrier full, const int (&at)[5]) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to),
      "l"(&map), "r"(full.address), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}

/// Whole, aligned vectors of 16 bytes.
__forceinline__ void load_bytes(u32 to, const void* from, int bytes, Barrier full) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(full.address)
               : "memory");
}

__forceinline__ float load_shared(u32 address) {
  float value;
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address) : "memory");
  return value;
}

__forceinline__ void load_shared(float (&pair)[2], u32 address) {
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(pair[0]), "=f"(pair[1]) : "r"(address) : "memory");
}

__forceinline__ void load_shared(u32 (&words)[4], u32 address) {
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address)
               : "memory");
}

/// As the one for a pointer, with 16 bytes.
__forceinline__ void copy_async(u32 to, const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0)
               : "memory");
}

/// Writes 16 bytes of zeros.
__forceinline__ void clear_shared(u32 address) {
  asm volatile("st.shared.v4.u32 [%0], {0, 0, 0, 0};" ::"r"(address) : "memory");
}

/// Lets the copy engine and the tensor cores see this thread's stores to shared memory.
__forceinline__ void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Starts a store as a group of its own. The tensor's edges clip it.
__forceinline__ void store_box(const cuda::TensorMap& map, u32 from, Coordinates at) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1]; "
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(from), "r"(at.inner), "r"(at.outer), "r"(at.third), "r"(at.fourth)
      : "memory");
}

/// Waits until at most `pending` of this thread's stores still read shared memory.
template <int pending>
__forceinline__ void await_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

/// Stores four 8 x 8 matrices. Lane l gives the address of row l % 8 of matrix l / 8, as it is stored.
template <bool transposed>
__forceinline__ void store_matrices(u32 row, const u32* four) {
#define STROP_STORE(mode)                                                                                           \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" mode ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(four[0]), \
               "r"(four[1]), "r"(four[2]), "r"(four[3])                                                             \
               : "memory")
  if constexpr (transposed) STROP_STORE(".trans");
  if constexpr (!transposed) STROP_STORE("");
#undef STROP_STORE
}

}  // namespace strop::gpu::isa
