#include "cuda/targets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cuda/driver.hpp"

namespace strop::cuda {
namespace {

struct Architecture {
  int generation;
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
    {75, 64, 1024, 128, "T4", 40, 1.59, 4, 320},
    {80, 163, 2048, 128, "A100", 108, 1.41, 40, 2039},
    {86, 99, 512, 256, "RTX 3090", 82, 1.70, 6, 936},
    {87, 163, 2048, 256, "Orin", 16, 1.30, 4, 204},
    {89, 99, 512, 256, "RTX 4090", 128, 2.52, 72, 1008},
    {90, 227, 4096, 256, "H200", 132, 1.98, 60, 4800},
    {100, 227, 8192, 256, "B200", 148, 1.96, 126, 8000},
    {103, 227, 8192, 256, "B300", 148, 2.03, 126, 8000},
    {110, 227, 8192, 256, "Thor", 20, 1.57, 32, 273},
    {120, 99, 512, 256, "RTX 5090", 170, 2.41, 96, 1792},
    {121, 99, 1024, 256, "GB10", 48, 2.42, 24, 273},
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
  const auto* newer = std::ranges::upper_bound(architectures, number, {}, &Architecture::generation);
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
    if (known.emplace_back(fmt::format("sm_{}", each.generation)) != name) continue;
    return with_rates({.architecture = known.back(),
                       .model = fmt::format("a card like the {}", each.model),
                       .units = each.multiprocessors,
                       .cache_bytes = std::int64_t{each.cache_mib} << 20U,
                       .shared_bytes = std::int64_t{each.shared_kib} << 10U,
                       .clock_hz = each.gigahertz * 1e9},
                      each, each.gigabytes_per_second * 1e9);
  }
  throw Error(ErrorCode::unsupported, fmt::format("knows {}", fmt::join(known, ", ")));
}

int generation(const Target& target) { return std::stoi(target.architecture.substr(3)); }

int shared_bytes_each(const Target& target, int blocks) {
  const int reserved = generation(target) >= 80 ? 1024 : 0;  // By the driver, for each block.
  return static_cast<int>(target.shared_bytes + reserved) / blocks / 128 * 128 - reserved;
}

}  // namespace strop::cuda
