#include "cuda/emulator/block.hpp"

#include <ucontext.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

namespace strop::emulator {

Position position;

namespace {

constexpr unsigned warp_size = 32;
constexpr std::size_t stack_bytes = 256 << 10;

struct Copy {
  void* destination;
  unsigned bytes;
  Message data;
};

/// Where a fiber, or the scheduler, goes on. Unlike `swapcontext`, a jump there makes no system call.
using Bookmark = std::array<void*, 5>;

/// Lets its threads go on when the last has come.
struct Barrier {
  unsigned waiting = 0;
  unsigned passed = 0;  ///< How often it has opened.

  void open_if_all_of(unsigned threads) {
    if (waiting != threads) return;
    waiting = 0;
    ++passed;
  }
};

struct Fiber {
  Bookmark bookmark{};
  std::vector<char> stack = std::vector<char>(stack_bytes);
  bool done = false;
  const Barrier* barrier = nullptr;      ///< The last that it came to.
  unsigned passed = 0;                   ///< That barrier's count at the time.
  std::deque<std::vector<Copy>> copies;  ///< Committed groups, then the open one.

  bool may_go_on() const { return !done && (barrier == nullptr || barrier->passed != passed); }
};

struct Warp {
  Barrier barrier;
  std::array<std::array<Message, warp_size>, 2> mail;  ///< Used in turn.
};

struct Block {
  Kernel kernel{};
  const void* params = nullptr;
  Bookmark scheduler{};
  std::vector<std::unique_ptr<Fiber>> fibers;
  std::vector<Warp> warps;
  Barrier barrier;
  unsigned running = 0;  ///< Threads that have not returned.
};

Block& block() {
  static auto& only = *new Block;
  return only;
}

Fiber& self() { return *block().fibers[position.thread.x]; }

// AddressSanitizer would take a jump for the end of the stack's frames, and forget their poison.
[[gnu::noipa, gnu::no_sanitize_address]] void jump_to(Bookmark& there) { __builtin_longjmp(there.data(), 1); }

[[gnu::noipa, gnu::no_sanitize_address]] void hand_over(Bookmark& here, Bookmark& there) {
  if (__builtin_setjmp(here.data()) == 0) jump_to(there);
}

void wait_at(Barrier& barrier, unsigned threads) {
  Fiber& fiber = self();
  fiber.barrier = &barrier;
  fiber.passed = barrier.passed;
  ++barrier.waiting;
  barrier.open_if_all_of(threads);
  if (!fiber.may_go_on()) hand_over(fiber.bookmark, block().scheduler);
}

/// A fiber is the same thread of one block after another.
void run_threads() {
  for (Fiber& fiber = *block().fibers.back();;) {
    hand_over(fiber.bookmark, block().scheduler);
    block().kernel.run(block().params);
    fiber.done = true;
    block().barrier.open_if_all_of(--block().running);
  }
}

[[gnu::noipa, gnu::no_sanitize_address]] void add_fiber() {
  Fiber& fiber = *block().fibers.emplace_back(std::make_unique<Fiber>());
  static ucontext_t entry;
  getcontext(&entry);
  entry.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
  makecontext(&entry, run_threads, 0);
  if (__builtin_setjmp(block().scheduler.data()) == 0) setcontext(&entry);
}

/// Runs each warp as far as it gets before the next, which brings out a missing barrier.
void run_block(unsigned threads) {
  Block& all = block();
  for (unsigned thread = 0; thread < threads; ++thread) {
    Fiber& fiber = *all.fibers[thread];
    fiber.done = false;
    fiber.barrier = nullptr;
    fiber.copies.assign(1, {});
  }
  for (all.running = threads; all.running != 0;) {
    bool progress = false;
    for (unsigned first = 0; first < threads;) {
      bool moved = false;
      for (unsigned thread = first; thread < first + warp_size; ++thread) {
        if (!all.fibers[thread]->may_go_on()) continue;
        position.thread.x = thread;
        hand_over(all.scheduler, all.fibers[thread]->bookmark);
        moved = progress = true;
      }
      if (!moved) first += warp_size;
    }
    if (!progress) fault("a barrier that not all threads reach");
  }
}

}  // namespace

void sync_block() { wait_at(block().barrier, block().running); }

const Message* exchange(const void* data, unsigned bytes) {
  Warp& warp = block().warps[position.thread.x / warp_size];
  auto& messages = warp.mail[warp.barrier.passed % 2];
  std::memcpy(&messages[position.thread.x % warp_size], data, bytes);
  wait_at(warp.barrier, warp_size);
  return messages.data();
}

void copy_async(void* destination, const void* source, unsigned bytes, bool valid) {
  const auto aligned = [bytes](const void* address) { return reinterpret_cast<std::uintptr_t>(address) % bytes == 0; };
  if (!aligned(destination) || (valid && !aligned(source))) fault("a misaligned cp.async");
  Copy& copy = self().copies.back().emplace_back(Copy{destination, bytes, {}});
  if (valid) std::memcpy(&copy.data, source, bytes);
  std::memset(destination, 0xff, bytes);
}

void commit_copies() { self().copies.emplace_back(); }

void await_copies(unsigned pending) {
  for (auto& groups = self().copies; groups.size() > pending + 1; groups.pop_front()) {
    for (const Copy& copy : groups.front()) std::memcpy(copy.destination, &copy.data, copy.bytes);
  }
}

void fault(const char* reason) {
  (void)std::fprintf(stderr, "emulated GPU: %s, in block %u\n", reason, position.block.x);
  std::abort();
}

void run_grid(const Kernel& kernel, const void* params, unsigned blocks, unsigned threads, unsigned shared_bytes) {
  static std::mutex one_grid_at_a_time;
  const std::scoped_lock lock(one_grid_at_a_time);
  if (threads % warp_size != 0) fault("a block that is not whole warps");
  block().kernel = kernel;
  block().params = params;
  while (block().fibers.size() < threads) add_fiber();
  block().warps.resize(threads / warp_size);
  for (unsigned index = 0; index < blocks; ++index) {
    std::vector<char> shared(shared_bytes, '\xff');
    position = {{0}, {index}, {threads}, {blocks}, shared.data()};
    run_block(threads);
  }
}

}  // namespace strop::emulator
