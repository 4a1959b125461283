#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <thread>

#include "common/arithmetic.hpp"
#include "cpu/cpu.hpp"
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

/// The threads of this process that are running or ready to, the caller included.
int busy_threads() {
  int count = 0;
  std::error_code error;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string status;  // "id (name) state ..."
    std::getline(std::ifstream(task.path() / "stat"), status);
    count += status.compare(status.rfind(')') + 1, 2, " R") == 0 ? 1 : 0;
  }
  return count;
}

/// These give -1 if there is none from `begin` to `end`.
std::int64_t first_unequal(const strop_comparison& comparison, std::int64_t begin, std::int64_t end) {
  const std::int64_t size = size_of(parse_dtype(comparison.dtype).value());
  const auto* actual = static_cast<const std::byte*>(comparison.actual) + begin * size;
  const auto* expected = static_cast<const std::byte*>(comparison.expected) + begin * size;
  if (std::memcmp(actual, expected, (end - begin) * size) == 0) return -1;
  return begin + (std::mismatch(actual, actual + (end - begin) * size, expected).first - actual) / size;
}

template <DType dtype>
std::int64_t first_intolerable(const strop_comparison& comparison, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t size = size_of(dtype);
  constexpr double least_ulp = plugin::ulp(dtype, 1) / 2;  // As a share of the value.
  const auto* bytes = static_cast<const std::uint8_t*>(comparison.actual);
  for (std::int64_t index = begin; index < end; ++index) {
    const double actual = plugin::load_element(dtype, bytes, index);
    const double expected = plugin::load_element(f32, comparison.expected, index);
    const float magnitude = comparison.magnitude[index];
    // The whole rule takes longer than many a kernel, and nearly every output passes on less.
    const double enough = least_ulp * std::abs(expected) + comparison.per_magnitude * magnitude;
    if (std::abs(actual - expected) <= enough && std::isfinite(enough)) continue;
    const bool written = std::count(bytes + index * size, bytes + (index + 1) * size, 0xff) != size;
    const bool wanted = std::bit_cast<std::int32_t>(magnitude) != -1;
    if (written != wanted) return index;
    const plugin::Tolerance tolerance{comparison.per_magnitude, comparison.absolute};
    if (wanted && !plugin::within_tolerance(dtype, actual, expected, magnitude, tolerance)) return index;
  }
  return -1;
}

class HostRecording final : public plugin::Recording {
 public:
  HostRecording(std::function<void()> work, bool threaded) : work_(std::move(work)), threaded_(threaded) {}

  double replay() override {
    static std::atomic<const HostRecording*> latest;
    if (latest.exchange(this) != this && threaded_) settle();
    const auto start = std::chrono::steady_clock::now();
    work_();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  /// An idle pool of threads spins for some milliseconds, and would take cores from a kernel that runs on another pool.
  static void settle() {
    using namespace std::chrono_literals;
    const auto limit = std::chrono::steady_clock::now() + 30ms;
    while (busy_threads() > 1 && std::chrono::steady_clock::now() < limit) std::this_thread::yield();
  }

  std::function<void()> work_;
  bool threaded_;
};

class HostPlatform final : public plugin::Platform {
 public:
  explicit HostPlatform(std::shared_ptr<const Machine> machine) : machine_(std::move(machine)) {}

  const char* name() const override { return "cpu"; }
  int count() override { return 1; }

  // The rates are nominal: on each core and cycle, two vector FMAs, and 32 bytes from a warm cache.
  Target describe_device(int ordinal) override {
    const std::string model = cpu_info("model name");
    const double megahertz = std::strtod(cpu_info("cpu MHz").c_str(), nullptr);
    const double clock = megahertz > 0 ? megahertz * 1e6 : 3e9;
    const double cycles = clock * machine_->threads().count();
    const double flops = cycles * 4 * machine_->simd().lanes;
    return {.platform = "cpu",
            .architecture = std::string(machine_->simd().name),
            .model = model.empty() ? "CPU" : model,
            .ordinal = ordinal,
            .units = machine_->threads().count(),
            .memory_bytes = static_cast<std::int64_t>(physical_memory()),
            .clock_hz = clock,
            .flops_16bit = flops,
            .flops_tf32 = flops,
            .flops_f32 = flops,
            .bandwidth = cycles * 32};
  }

  Target describe_architecture(std::string_view architecture) override {
    if (architecture != machine_->simd().name)
      throw Error(ErrorCode::unsupported, fmt::format("knows only this machine's {}", machine_->simd().name));
    return describe_device(-1);
  }

  void* allocate(std::size_t bytes) override {
    // The system would grant more than it has, and kill the process when the pages are touched.
    constexpr std::size_t huge_page = 2 << 20;
    void* memory = nullptr;
    if (bytes >= physical_memory() || posix_memalign(&memory, bytes >= huge_page ? huge_page : 256, bytes) != 0)
      throw Error(ErrorCode::out_of_memory, fmt::format("cpu: cannot allocate {} bytes", bytes));
    // A tile's rows lie on as many small pages, and a model's weights on more than the TLB holds.
    if (bytes >= huge_page) madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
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
    return std::make_unique<HostRecording>(std::move(enqueue), machine_->threads().count() > 1);
  }

  std::int64_t compare(const strop_comparison& comparison, Stream /*stream*/) override {
    constexpr std::int64_t part = 1 << 16;
    const DType dtype = parse_dtype(comparison.dtype).value();
    const auto search = comparison.magnitude == nullptr ? first_unequal
                        : dtype == DType::e4m3          ? first_intolerable<DType::e4m3>
                        : dtype == DType::e5m2          ? first_intolerable<DType::e5m2>
                                               : plugin::for_type(dtype, first_intolerable<f32>, first_intolerable<f16>,
                                                                  first_intolerable<bf16>);
    Dims firsts(ceil_div(comparison.count, part));
    machine_->threads().run(std::ssize(firsts), [&](std::int64_t job) {
      firsts[job] = search(comparison, job * part, std::min(comparison.count, (job + 1) * part));
    });
    const auto found = std::ranges::find_if(firsts, [](std::int64_t first) { return first >= 0; });
    return found == firsts.end() ? -1 : *found;
  }

 private:
  std::shared_ptr<const Machine> machine_;
};

}  // namespace

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<const Machine> machine) {
  return std::make_shared<HostPlatform>(std::move(machine));
}

}  // namespace strop::cpu
