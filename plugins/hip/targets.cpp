#include "hip/targets.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "hip/api.hpp"

namespace strop::hip {
namespace {

// From AMD's data sheets.
constexpr auto architectures = std::to_array<Architecture>({
    {"gfx90a", Generation::cdna2, 1, 64, 1024, 128, "MI210", 104, 1.70, 8, 1638},
    {"gfx942", Generation::cdna3, 8, 64, 2048, 256, "MI300X", 304, 2.10, 256, 5300},
    {"gfx950", Generation::cdna4, 8, 160, 4096, 256, "MI355X", 256, 2.40, 256, 8000},
    {"gfx1100", Generation::rdna3, 1, 64, 1024, 512, "RX 7900 XTX", 48, 2.50, 96, 960},
    {"gfx1101", Generation::rdna3, 1, 64, 1024, 512, "RX 7800 XT", 30, 2.43, 64, 624},
    {"gfx1102", Generation::rdna3, 1, 64, 1024, 512, "RX 7600", 16, 2.66, 32, 288},
    {"gfx1200", Generation::rdna4, 1, 64, 2048, 512, "RX 9060 XT", 16, 3.13, 32, 320},
    {"gfx1201", Generation::rdna4, 1, 64, 2048, 512, "RX 9070 XT", 32, 2.97, 64, 640},
});

/// Of the peaks, what a very good kernel is taken to sustain.
constexpr double sustained_matrix_share = 0.65;
constexpr double sustained_memory_share = 0.8;

/// Features such as ":xnack-" are left out, since a binary that names none runs with any.
const Architecture& architecture_named(std::string_view name) {
  name = name.substr(0, name.find(':'));
  std::vector<std::string> known;
  for (const Architecture& each : architectures) {
    if (name == each.name || name == each.model) return each;
    known.push_back(fmt::format("{} ({})", each.name, each.model));
  }
  throw Error(ErrorCode::unsupported, fmt::format("knows {}", fmt::join(known, ", ")));
}

Target completed(Target target, const Architecture& architecture) {
  const double cycles = target.clock_hz * target.units;
  target.platform = "hip";
  target.architecture = architecture.name;
  target.cache_bytes = std::int64_t{architecture.cache_mib} << 20U;
  target.flops_16bit = cycles * architecture.matrix_per_clock * sustained_matrix_share;
  target.flops_tf32 = target.flops_f32 = cycles * architecture.f32_per_clock;
  target.bandwidth = architecture.gigabytes_per_second * 1e9 * sustained_memory_share;
  target.untried = true;
  return target;
}

}  // namespace

const Architecture& architecture_of(const Target& target) { return architecture_named(target.architecture); }

Target device_target(int ordinal) {
  Properties card{};
  check(api().hipGetDevicePropertiesR0600(&card, ordinal), "query the device");
  try {
    return completed({.model = card.name.data(),
                      .ordinal = ordinal,
                      .units = card.multiProcessorCount,
                      .memory_bytes = static_cast<std::int64_t>(card.totalGlobalMem),
                      .shared_bytes = static_cast<std::int64_t>(card.sharedMemPerBlock),
                      .clock_hz = 1e3 * card.clockRate},
                     architecture_named(card.gcnArchName.data()));
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("{} is {}, but Strop {}", card.name.data(), card.gcnArchName.data(), error.what()));
  }
}

Target architecture_target(std::string_view name) {
  const Architecture& typical = architecture_named(name);
  return completed({.model = fmt::format("a card like the {}", typical.model),
                    .units = typical.units,
                    .shared_bytes = std::int64_t{typical.shared_kib} << 10U,
                    .clock_hz = typical.gigahertz * 1e9},
                   typical);
}

}  // namespace strop::hip
