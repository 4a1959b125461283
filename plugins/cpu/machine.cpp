#include "cpu/machine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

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

bool Machine::has_tiles([[maybe_unused]] DType dtype) const {
#ifdef __x86_64__
  // A virtual machine's CPUID is slow.
  static const std::pair<bool, bool> amx = [] {
    std::array<unsigned, 4> first{};
    std::array<unsigned, 4> second{};
    __get_cpuid_count(7, 0, first.data(), &first[1], &first[2], &first[3]);
    __get_cpuid_count(7, 1, second.data(), &second[1], &second[2], &second[3]);
    return std::pair((first[3] >> 22U & 1U) != 0, (second[0] >> 21U & 1U) != 0);
  }();
  return simd().name == "avx512" && (dtype == bf16 || dtype == DType::i8 ? amx.first : dtype == f16 && amx.second);
#else
  return false;
#endif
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
