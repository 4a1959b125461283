#include "cpu/machine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "strop/error.hpp"

namespace strop::cpu {
namespace {

std::int64_t cache_size(int level, std::int64_t usual) {
  const std::int64_t reported = sysconf(level);
  return reported > 0 ? reported : usual;
}

}  // namespace

Machine::Machine()
    : l1_bytes(cache_size(_SC_LEVEL1_DCACHE_SIZE, 32 << 10)), l2_bytes(cache_size(_SC_LEVEL2_CACHE_SIZE, 512 << 10)) {
  if (const char* name = std::getenv("STROP_CPU_ISA")) wanted_ = name;
}

const Simd& Machine::simd() const {
  const auto found = wanted_.empty() ? sets_.begin() : std::ranges::find(sets_, wanted_, &Simd::name);
  if (found != sets_.end()) return *found;
  std::vector<std::string_view> names(sets_.size());
  std::ranges::transform(sets_, names.begin(), &Simd::name);
  throw Error(ErrorCode::invalid_argument,
              fmt::format("STROP_CPU_ISA is '{}', but this machine has {}", wanted_, fmt::join(names, ", ")));
}

float* scratch(Scratch use, std::int64_t count) {
  struct alignas(64) Line {
    std::array<float, 16> values;
  };
  thread_local std::array<std::vector<Line>, static_cast<int>(Scratch::addend) + 1> buffers;
  std::vector<Line>& buffer = buffers[static_cast<int>(use)];
  if (const std::size_t lines = count / 16 + 1; buffer.size() < lines) buffer = std::vector<Line>(lines);
  return reinterpret_cast<float*>(buffer.data());
}

}  // namespace strop::cpu
