#pragma once

#include <cstddef>
#include <optional>

namespace strop::test {

/// How often this thread has called `operator new`. Nothing under a sanitizer, which has an allocator of its own.
std::optional<std::size_t> allocations();

}  // namespace strop::test
