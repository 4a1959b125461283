// A stand-in for the thread block, on which kernels run on the host. Its threads are fibers that take turns, each
// running until it must wait for others.
#pragma once

#include "strop/types.hpp"

#define STROP_EMULATOR __attribute__((visibility("default")))

namespace strop::emulator {

struct Index {
  unsigned x;
};

/// Of the running thread.
struct Position {
  Index thread, block, block_size, grid_size;
  char* shared_memory;
};

extern STROP_EMULATOR Position position;

STROP_EMULATOR void sync_block();

/// Room for what one lane hands to its warp.
struct alignas(16) Message {
  char bytes[48];  // NOLINT(modernize-avoid-c-arrays): kernels include no system header.
};

/// Waits for the warp, and returns its 32 messages. They last until this lane's next exchange.
STROP_EMULATOR const Message* exchange(const void* data, unsigned bytes);

/// A warp's m16n8 product. Each lane gives four sums, and four words of A followed by two of B. f32 means TF32.
STROP_EMULATOR void multiply(DType type, float* sums, const unsigned* operands, unsigned depth);
/// The same at a depth of 32, for i8 and u8.
STROP_EMULATOR void multiply_integers(DType a, DType b, int* sums, const unsigned* operands);

/// The source is read at once, but the destination holds garbage until the copy is awaited.
STROP_EMULATOR void copy_async(void* destination, const void* source, unsigned bytes, bool valid);
STROP_EMULATOR void commit_copies();
STROP_EMULATOR void await_copies(unsigned pending);

/// Ends the process, as a fault ends a GPU's context.
[[noreturn]] STROP_EMULATOR void fault(const char* reason);

/// Each binary exports one of these for each kernel, as `<name>_entry`.
struct Kernel {
  void (*run)(const void* params);
  unsigned params_bytes;
};

/// Runs the blocks one after another.
void run_grid(const Kernel& kernel, const void* params, unsigned blocks, unsigned threads, unsigned shared_bytes);

}  // namespace strop::emulator
