#include "graph/allocations.hpp"

#include <cstdlib>
#include <new>

#ifdef STROP_SANITIZED

std::optional<std::size_t> strop::test::allocations() { return std::nullopt; }

#else

namespace {
thread_local std::size_t allocation_count = 0;
}

std::optional<std::size_t> strop::test::allocations() { return allocation_count; }

void* operator new(std::size_t bytes) {
  ++allocation_count;
  if (void* memory = std::malloc(bytes + (bytes == 0 ? 1 : 0))) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

#endif
