#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>

#include "common/arithmetic.hpp"
#include "cpu/cpu.hpp"
#include "cpu/simd.hpp"
#include "strop/plugin/element.hpp"
#include "strop/plugin/tolerance.hpp"

namespace strop::cpu {
namespace {

std::string cpu_info(std::string_view field) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(field) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return {};
}

std::size_t physical_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

class HostRecording final : public plugin::Recording {
 public:
  explicit HostRecording(std::function<void()> work) : work_(std::move(work)) {}

  double replay() override {
    const auto start = std::chrono::steady_clock::now();
    work_();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  std::function<void()> work_;
};

class HostPlatform final : public plugin::Platform {
 public:
  explicit HostPlatform(std::shared_ptr<Threads> threads) : threads_(std::move(threads)) {}

  const char* name() const override { return "cpu"; }
  int count() override { return 1; }

  // The rates are nominal: on each core and cycle, two vector FMAs, and 32 bytes from a warm cache.
  Target describe_device(int ordinal) override {
    const std::string model = cpu_info("model name");
    const double megahertz = std::strtod(cpu_info("cpu MHz").c_str(), nullptr);
    const double clock = megahertz > 0 ? megahertz * 1e6 : 3e9;
    const double cycles = clock * threads_->count();
    const double flops = cycles * 4 * simd().lanes;
    return {.platform = "cpu",
            .architecture = simd().name,
            .model = model.empty() ? "CPU" : model,
            .ordinal = ordinal,
            .units = threads_->count(),
            .memory_bytes = static_cast<std::int64_t>(physical_memory()),
            .clock_hz = clock,
            .flops_16bit = flops,
            .flops_tf32 = flops,
            .flops_f32 = flops,
            .bandwidth = cycles * 32};
  }

  Target describe_architecture(std::string_view architecture) override {
    if (architecture != simd().name) throw Error(ErrorCode::unsupported, "knows only this machine's " + simd().name);
    return describe_device(-1);
  }

  void* allocate(std::size_t bytes) override {
    // The system would grant more than it has, and kill the process when the pages are touched.
    void* memory = bytes < physical_memory() ? std::aligned_alloc(256, round_up(bytes, 256)) : nullptr;
    if (memory == nullptr) throw Error(ErrorCode::out_of_memory, fmt::format("cpu: cannot allocate {} bytes", bytes));
    return memory;
  }

  void release(void* memory) noexcept override { std::free(memory); }

  void copy(void* destination, const void* source, std::size_t bytes, Stream /*stream*/) override {
    std::memcpy(destination, source, bytes);
  }

  void fill(void* destination, std::uint8_t byte, std::size_t bytes, Stream /*stream*/) override {
    std::memset(destination, byte, bytes);
  }

  std::unique_ptr<plugin::Recording> record(std::function<void()> enqueue, Stream /*stream*/) override {
    return std::make_unique<HostRecording>(std::move(enqueue));
  }

  std::int64_t compare(const strop_comparison& comparison, Stream /*stream*/) override {
    const DType dtype = parse_dtype(comparison.dtype).value();
    const std::int64_t size = size_of(dtype);
    const auto* actual = static_cast<const std::uint8_t*>(comparison.actual);
    if (comparison.magnitude == nullptr) {
      const auto* end = actual + comparison.count * size;
      const auto* first = std::mismatch(actual, end, static_cast<const std::uint8_t*>(comparison.expected)).first;
      return first == end ? -1 : (first - actual) / size;
    }
    for (std::int64_t index = 0; index < comparison.count; ++index) {
      const bool written = std::count(actual + index * size, actual + (index + 1) * size, 0xff) != size;
      const bool wanted = std::bit_cast<std::int32_t>(comparison.magnitude[index]) != -1;
      if (written != wanted) return index;
      if (wanted &&
          !plugin::within_tolerance(dtype, plugin::load_element(dtype, actual, index),
                                    plugin::load_element(f32, comparison.expected, index), comparison.magnitude[index],
                                    {comparison.per_magnitude, comparison.absolute})) {
        return index;
      }
    }
    return -1;
  }

 private:
  std::shared_ptr<Threads> threads_;
};

}  // namespace

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<Threads> threads) {
  return std::make_shared<HostPlatform>(std::move(threads));
}

}  // namespace strop::cpu
