// A stand-in for the thread block, on which kernels run on the host. Its threads are fibers that take turns, each
// running until it must wait for others.
#pragma once

#define STROP_EMULATOR __attribute__((visibility("default")))

namespace strop::emulator {

struct Index {
  unsigned x;
};

/// Of the running thread.
struct Position {
  Index thread, block, block_size, grid_size;
  unsigned wave_size;
  const void* first_argument;
};

extern STROP_EMULATOR Position position;
/// The block's.
extern "C" STROP_EMULATOR char* strop_shared_memory;

STROP_EMULATOR void sync_block();

/// Room for what one lane hands to its warp.
struct alignas(16) Message {
  char bytes[64];  // NOLINT(modernize-avoid-c-arrays): kernels include no system header.
};

/// Waits for the caller's 32 or 64 lanes, and returns their messages. They last until this lane's next exchange.
STROP_EMULATOR const Message* exchange(const void* data, unsigned bytes, unsigned lanes = 32);

/// Waits until the wave's other lanes have come too, or cannot go on, as in a branch that they have not taken. Gives a
/// bit for each that came with `condition`.
STROP_EMULATOR unsigned long long vote(bool condition);

/// The source is read at once, but the destination holds garbage until the copy is awaited.
STROP_EMULATOR void copy_async(void* destination, const void* source, unsigned bytes, bool valid);
STROP_EMULATOR void commit_copies();
STROP_EMULATOR void await_copies(unsigned pending);

/// Ends the process, as a fault ends a GPU's context.
[[noreturn]] STROP_EMULATOR void fault(const char* reason);

/// Each binary exports one of these for each kernel, as `<name>_entry`.
struct Kernel {
  void (*run)(const void* const* arguments);
  const unsigned* argument_bytes;  ///< It ends in 0.
};

struct Grid {
  unsigned blocks, threads, shared_bytes;
  unsigned wave_size = 32;
};

/// Runs the blocks one after another.
void run_grid(const Kernel& kernel, const void* const* arguments, const Grid& grid);

}  // namespace strop::emulator
