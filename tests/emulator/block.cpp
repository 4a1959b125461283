#include "emulator/block.hpp"

#include <ucontext.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace strop::emulator {

Position position;
char* strop_shared_memory;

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

/// A warp, or a wave of two.
struct Group {
  Barrier barrier;
  std::array<std::array<Message, 2 * warp_size>, 2> mail;  ///< Used in turn.
};

/// A wave's vote, which the scheduler closes.
struct Poll {
  Barrier barrier;
  unsigned long long cast = 0, result = 0;

  bool close() {
    if (barrier.waiting == 0) return false;
    barrier.open_if_all_of(barrier.waiting);
    result = std::exchange(cast, 0);
    return true;
  }
};

struct Block {
  Kernel kernel{};
  const void* const* arguments = nullptr;
  Bookmark scheduler{};
  std::vector<std::unique_ptr<Fiber>> fibers;
  std::vector<Group> warps, waves;
  std::vector<Poll> polls;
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
    block().kernel.run(block().arguments);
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

/// Runs each wave as far as it gets before the next, which brings out a missing barrier.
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
      for (unsigned thread = first; thread < std::min(first + position.wave_size, threads); ++thread) {
        if (!all.fibers[thread]->may_go_on()) continue;
        position.thread.x = thread;
        hand_over(all.scheduler, all.fibers[thread]->bookmark);
        moved = progress = true;
      }
      if (!moved && !all.polls[first / position.wave_size].close()) first += position.wave_size;
    }
    if (!progress) fault("a barrier that not all threads reach");
  }
}

}  // namespace

void sync_block() { wait_at(block().barrier, block().running); }

const Message* exchange(const void* data, unsigned bytes, unsigned lanes) {
  Group& group = (lanes == warp_size ? block().warps : block().waves)[position.thread.x / lanes];
  auto& messages = group.mail[group.barrier.passed % 2];
  std::memcpy(&messages[position.thread.x % lanes], data, bytes);
  wait_at(group.barrier, lanes);
  return messages.data();
}

unsigned long long vote(bool condition) {
  Poll& poll = block().polls[position.thread.x / position.wave_size];
  if (condition) poll.cast |= 1ULL << position.thread.x % position.wave_size;
  wait_at(poll.barrier, 0);
  return poll.result;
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

void run_grid(const Kernel& kernel, const void* const* arguments, const Grid& grid) {
  const auto [blocks, threads, shared_bytes, wave_size] = grid;
  static std::mutex one_grid_at_a_time;
  const std::scoped_lock lock(one_grid_at_a_time);
  if (threads % warp_size != 0) fault("a block that is not whole warps");
  block().kernel = kernel;
  block().arguments = arguments;
  while (block().fibers.size() < threads) add_fiber();
  block().warps.resize(threads / warp_size);
  block().waves.resize(threads / wave_size);
  block().polls.resize(threads / warp_size);
  for (unsigned index = 0; index < blocks; ++index) {
    std::vector<char> shared(shared_bytes, '\xff');
    position = {{0}, {index}, {threads}, {blocks}, wave_size, arguments[0]};
    strop_shared_memory = shared.data();
    run_block(threads);
  }
}

}  // namespace strop::emulator
