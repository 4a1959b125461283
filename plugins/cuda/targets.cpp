#include "cuda/targets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cuda/driver.hpp"

namespace strop::cuda {
namespace {

// Lanes, registers, reserved shared memory, cp.async, dependent launches, the rate of mma.sync, and whether the
// tensor cores need instructions that no family has.
constexpr gpu::Capabilities turing{32, 65536, 0, false, false, 0, true};
constexpr gpu::Capabilities ampere{32, 65536, 1024, true, false, 1.1, false};
constexpr gpu::Capabilities hopper{32, 65536, 1024, true, true, 0.75, false};
constexpr gpu::Capabilities blackwell{32, 65536, 1024, true, true, 0.3, true};
constexpr gpu::Capabilities small_blackwell{32, 65536, 1024, true, true, 1.1, false};

struct Architecture {
  std::string_view name;
  int compute_capability;
  gpu::Capabilities capabilities;
  int shared_kib;        ///< For one block.
  int tensor_per_clock;  ///< 16-bit FLOPs with f32 sums, for each multiprocessor.
  int f32_per_clock;
  // A typical card:
  const char* model;
  int multiprocessors;
  double gigahertz;
  int cache_mib;
  double gigabytes_per_second;
};

constexpr auto architectures = std::to_array<Architecture>({
    {"sm_75", 75, turing, 64, 1024, 128, "T4", 40, 1.59, 4, 320},
    {"sm_80", 80, ampere, 163, 2048, 128, "A100", 108, 1.41, 40, 2039},
    {"sm_86", 86, ampere, 99, 512, 256, "RTX 3090", 82, 1.70, 6, 936},
    {"sm_87", 87, ampere, 163, 2048, 256, "Orin", 16, 1.30, 4, 204},
    {"sm_89", 89, ampere, 99, 512, 256, "RTX 4090", 128, 2.52, 72, 1008},
    {"sm_90", 90, hopper, 227, 4096, 256, "H200", 132, 1.98, 60, 4800},
    {"sm_90", 90, hopper, 227, 4096, 256, "H100", 132, 1.98, 50, 3352},
    {"sm_100", 100, blackwell, 227, 8192, 256, "B200", 148, 1.96, 126, 8000},
    {"sm_103", 103, blackwell, 227, 8192, 256, "B300", 148, 2.03, 126, 8000},
    {"sm_110", 110, blackwell, 227, 8192, 256, "Thor", 20, 1.57, 32, 273},
    {"sm_120", 120, small_blackwell, 99, 512, 256, "RTX 5090", 170, 2.41, 96, 1792},
    {"sm_121", 121, small_blackwell, 99, 1024, 256, "GB10", 48, 2.42, 24, 273},
});

/// Under load, tensor cores run into the power limit, and memory loses time to refreshes and turning the bus around.
constexpr double sustained_tensor_share = 0.75;
constexpr double sustained_memory_share = 0.9;

Target with_rates(Target target, const Architecture& architecture, double peak_bandwidth) {
  const double cycles = target.clock_hz * target.units;
  target.platform = "cuda";
  target.flops_16bit = cycles * architecture.tensor_per_clock * sustained_tensor_share;
  target.flops_tf32 = target.flops_16bit / 2;
  target.flops_f32 = cycles * architecture.f32_per_clock;
  target.bandwidth = peak_bandwidth * sustained_memory_share;
  return target;
}

}  // namespace

Target device_target(int ordinal) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find the device");
  const auto attribute = [device](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "query the device");
    return value;
  };
  std::array<char, 256> model{};
  std::size_t memory = 0;
  check(driver().cuDeviceGetName(model.data(), model.size(), device), "query the device");
  check(driver().cuDeviceTotalMem(&memory, device), "query the device");

  const int number = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const auto* newer = std::ranges::upper_bound(architectures, number, {}, &Architecture::compute_capability);
  if (newer == architectures.begin()) {
    throw Error(ErrorCode::unsupported, fmt::format("{} is sm_{}, but sm_75 or later is needed", model.data(), number));
  }
  return with_rates({.architecture = fmt::format("sm_{}", number),
                     .model = model.data(),
                     .ordinal = ordinal,
                     .units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                     .memory_bytes = static_cast<std::int64_t>(memory),
                     .cache_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
                     .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                     .clock_hz = 1e3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)},
                    *std::prev(newer),
                    2e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                        attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8);
}

Target architecture_target(std::string_view name) {
  // A suffix tells the compiler which instructions it may use, and names no other card.
  if (name.ends_with('a') || name.ends_with('f')) name.remove_suffix(1);
  std::vector<std::string> known;
  for (const Architecture& each : architectures) {
    known.push_back(fmt::format("{} ({})", each.name, each.model));
    if (name != each.name && name != each.model) continue;
    return with_rates({.architecture = std::string(each.name),
                       .model = fmt::format("a card like the {}", each.model),
                       .units = each.multiprocessors,
                       .cache_bytes = std::int64_t{each.cache_mib} << 20U,
                       .shared_bytes = std::int64_t{each.shared_kib} << 10U,
                       .clock_hz = each.gigahertz * 1e9},
                      each, each.gigabytes_per_second * 1e9);
  }
  throw Error(ErrorCode::unsupported, fmt::format("knows {}", fmt::join(known, ", ")));
}

gpu::Capabilities capabilities_of(std::string_view architecture) {
  const auto* found = std::ranges::find(architectures, architecture, &Architecture::name);
  return found != architectures.end() ? found->capabilities : ampere;
}

// The suffix unlocks wgmma, at the price of a binary that no later architecture runs.
std::string architecture_option(const Target& target) {
  return "-arch=" + target.architecture + (target.architecture == "sm_90" ? "a" : "");
}

}  // namespace strop::cuda
