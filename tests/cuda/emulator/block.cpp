#include "cuda/emulator/block.hpp"

#include <ucontext.h>

#include <algorithm>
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

struct Fiber {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(stack_bytes);
  bool done = false;
  unsigned barriers = 0;   ///< How many it has reached.
  unsigned exchanges = 0;  ///< Likewise.
  bool (*may_go_on)(unsigned thread) = nullptr;
  std::deque<std::vector<Copy>> copies;  ///< Committed groups, then the open one.
};

struct Block {
  Kernel kernel{};
  const void* params = nullptr;
  ucontext_t scheduler{};
  std::deque<Fiber> fibers;
  std::vector<std::array<Message, warp_size>> mail;  ///< Two for each warp, used in turn.
};

Block& block() {
  static auto& only = *new Block;
  return only;
}

Fiber& self() { return block().fibers[position.thread.x]; }

void wait_until(bool (*condition)(unsigned thread)) {
  if (condition(position.thread.x)) return;
  self().may_go_on = condition;
  swapcontext(&self().context, &block().scheduler);
}

void run_thread() {
  block().kernel.run(block().params);
  self().done = true;
}

void start(Fiber& fiber) {
  fiber.done = false;
  fiber.barriers = fiber.exchanges = 0;
  fiber.may_go_on = nullptr;
  fiber.copies.assign(1, {});
  getcontext(&fiber.context);
  fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
  fiber.context.uc_link = &block().scheduler;
  makecontext(&fiber.context, run_thread, 0);
  fiber.context.uc_stack = {};  // Or AddressSanitizer would forget the stack's poison at every switch.
}

/// Runs each warp as far as it gets before the next, which brings out a missing barrier.
void run_block(unsigned threads) {
  for (unsigned thread = 0; thread < threads; ++thread) start(block().fibers[thread]);
  for (unsigned left = threads; left != 0;) {
    bool progress = false;
    for (unsigned first = 0; first < threads;) {
      bool moved = false;
      for (unsigned thread = first; thread < first + warp_size; ++thread) {
        Fiber& fiber = block().fibers[thread];
        if (fiber.done || (fiber.may_go_on != nullptr && !fiber.may_go_on(thread))) continue;
        position.thread.x = thread;
        swapcontext(&block().scheduler, &fiber.context);
        left -= fiber.done ? 1 : 0;
        moved = progress = true;
      }
      if (!moved) first += warp_size;
    }
    if (!progress) fault("a barrier that not all threads reach");
  }
}

}  // namespace

void sync_block() {
  ++self().barriers;
  wait_until([](unsigned thread) {
    const std::deque<Fiber>& fibers = block().fibers;
    for (unsigned other = position.block_size.x; other-- > 0;) {
      if (!fibers[other].done && fibers[other].barriers < fibers[thread].barriers) return false;
    }
    return true;
  });
}

const Message* exchange(const void* data, unsigned bytes) {
  const unsigned thread = position.thread.x;
  auto& messages = block().mail[thread / warp_size * 2 + ++self().exchanges % 2];
  std::memcpy(&messages[thread % warp_size], data, bytes);
  wait_until([](unsigned waiting) {
    const std::deque<Fiber>& fibers = block().fibers;
    for (unsigned lane = warp_size; lane-- > 0;) {
      if (fibers[waiting / warp_size * warp_size + lane].exchanges < fibers[waiting].exchanges) return false;
    }
    return true;
  });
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
  block().fibers.resize(std::max<std::size_t>(block().fibers.size(), threads));
  block().mail.resize(std::size_t{threads} / warp_size * 2);
  for (unsigned index = 0; index < blocks; ++index) {
    std::vector<char> shared(shared_bytes, '\xff');
    position = {{0}, {index}, {threads}, {blocks}, shared.data()};
    run_block(threads);
  }
}

}  // namespace strop::emulator
