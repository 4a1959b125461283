#include <cstdint>

#include "fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  strop::fuzz::STROP_FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  return 0;
}
