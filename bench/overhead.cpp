// Strop's costs on the host: a first call on an empty cache, asking again for a plan, and a run beside a bare launch.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <strop/strop.hpp>

#include "cuda/driver.hpp"

namespace {

using namespace strop;
using cuda::check;
using cuda::driver;

template <class Action>
double time_us(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

/// The median time of a call. Batches are too short to fill the driver's queue, and the device catches up in between.
template <class Action>
double median_us(const Device& device, Stream stream, Action action) {
  constexpr int calls = 100;
  std::vector<double> samples(201);
  for (double& sample : samples) {
    sample = time_us([&] {
               for (int call = 0; call < calls; ++call) action();
             }) /
             calls;
    device.synchronize(stream);
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

double bare_launch_us(const Device& device, CUstream stream) {
  CUmodule module = nullptr;
  CUfunction empty = nullptr;
  check(driver().cuModuleLoadData(&module,
                                  ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }"),
        "load");
  check(driver().cuModuleGetFunction(&empty, module, "empty"), "load");
  const CUlaunchConfig config{1, 1, 1, 32, 1, 1, 0, stream, nullptr, 0};
  return median_us(device, stream,
                   [&] { check(driver().cuLaunchKernelEx(&config, empty, nullptr, nullptr), "launch"); });
}

template <class Description, class Arguments>
void measure(const char* name, const Device& device, CUstream stream, double bare_us, const Description& description,
             const Arguments& arguments) {
  const double first_us = time_us([&] {
    device.plan(description).run(arguments, nullptr, stream);
    device.synchronize(stream);
  });
  const Plan plan = device.plan(description);
  const double run_us = median_us(device, stream, [&] { plan.run(arguments, nullptr, stream); });
  fmt::print("{:<10}{:>14.2f}{:>17.2f}{:>9.2f}{:>19.2f}  {}\n", name, first_us / 1e6,
             median_us(device, stream, [&] { device.plan(description); }), run_us, run_us - bare_us,
             plan.candidate().family);
}

void measure_all(const std::filesystem::path& cache) {
  const Context context({.database = cache / "tuning.db", .cache_directory = cache});
  const Device device = context.device("cuda:0");
  const Buffer input = device.allocate(8 << 20);
  const Buffer output = device.allocate(8 << 20);
  check(driver().cuCtxPushCurrent(cuda::primary_context(0)), "use the device");  // As the CUDA runtime would.
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");

  const double bare_us = bare_launch_us(device, stream);
  fmt::print("{}: a bare launch takes {:.2f} µs\n", device.target().model, bare_us);
  fmt::print("problem    first call, s  cached plan, µs  run, µs  over a launch, µs  family\n");
  const Epilogue fused{.bias = true, .activation = relu};
  const ConvArguments layer{.x = input.data(), .w = input.data(), .bias = input.data(), .y = output.data()};
  measure("dense", device, stream, bare_us,
          Conv{.x = nhwc(f16, {1, 64, 56, 56}), .w = nhwc(f16, {64, 64, 3, 3}), .padding = {1, 1}, .epilogue = fused},
          layer);
  measure("depthwise", device, stream, bare_us,
          Conv{.x = nhwc(f16, {1, 64, 56, 56}),
               .w = nhwc(f16, {64, 1, 3, 3}),
               .padding = {1, 1},
               .groups = 64,
               .epilogue = fused},
          layer);
  measure("stem", device, stream, bare_us,
          Conv{.x = nhwc(f16, {1, 3, 224, 224}),
               .w = nhwc(f16, {64, 3, 7, 7}),
               .stride = {2, 2},
               .padding = {3, 3},
               .epilogue = fused},
          layer);
  measure("gemm", device, stream, bare_us, Gemm{.a = row_major(bf16, {384, 768}), .b = column_major(bf16, {768, 768})},
          GemmArguments{.a = input.data(), .b = input.data(), .d = output.data()});
}

}  // namespace

int main() {
  try {
    std::string cache = std::filesystem::temp_directory_path() / "strop-overhead-XXXXXX";
    if (mkdtemp(cache.data()) == nullptr) throw std::system_error(errno, std::generic_category(), cache);
    measure_all(cache);
    std::filesystem::remove_all(cache);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
