// A platform whose kernels take scripted times, so that the tuner's tests need no clock. Its devices 0 and 1 are one
// model, and 2 is another. Each run is logged.
//
// Its one family has a 20 × 20 space, whose estimates favour x = y = 0 and whose optimum lies at x = log2(m), y = 12.
// CLOCKWORK_CONFIGS replaces that by a list, such as `us=5;us=6,crash=1`, where `baked` is the time of a
// specialised form. CLOCKWORK_VERSION is its version, CLOCKWORK_SLEEP the real microseconds of each load,
// CLOCKWORK_MEMORY the largest allocation, and CLOCKWORK_BLOCKS how many there may be at a time.
#include <atomic>
#include <bit>
#include <cstring>
#include <sstream>
#include <thread>

#include "strop/plugin.hpp"

namespace strop::test {
namespace {

thread_local double clock_us = 0;

std::string setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

class Replay final : public plugin::Recording {
 public:
  explicit Replay(std::function<void()> work) : work_(std::move(work)) {}

  double replay() override {
    clock_us = 0;
    work_();
    return clock_us;
  }

 private:
  std::function<void()> work_;
};

class Clockwork final : public plugin::Platform {
 public:
  const char* name() const override { return "clockwork"; }
  int count() override { return 3; }
  Target describe_device(int ordinal) override {
    return {"clockwork", "gears", ordinal < 2 ? "Clock A" : "Clock B",        ordinal,
            1,           0,       std::stoll(setting("CLOCKWORK_CACHE", "0"))};
  }
  Target describe_architecture(std::string_view /*name*/) override {
    throw Error(ErrorCode::unsupported, "knows none");
  }

  void* allocate(std::size_t bytes) override {
    if (bytes > std::stoull(setting("CLOCKWORK_MEMORY", "100000000")) ||
        blocks_ >= std::stoi(setting("CLOCKWORK_BLOCKS", "1000"))) {
      throw Error(ErrorCode::out_of_memory, "is full");
    }
    ++blocks_;
    return std::malloc(bytes);
  }
  void release(void* memory) noexcept override {
    --blocks_;
    std::free(memory);
  }
  void copy(void* to, const void* from, std::size_t bytes, Stream /*stream*/) override {
    std::memmove(to, from, bytes);
  }
  void fill(void* to, std::uint8_t byte, std::size_t bytes, Stream /*stream*/) override {
    std::memset(to, byte, bytes);
  }
  std::unique_ptr<plugin::Recording> record(std::function<void()> work, Stream /*stream*/) override {
    return std::make_unique<Replay>(std::move(work));
  }
  std::int64_t compare(const strop_comparison& both, Stream /*stream*/) override {
    // Its reference writes nothing, so every magnitude has all its bits set, and so must the output.
    return std::memcmp(both.actual, both.magnitude != nullptr ? both.magnitude : both.expected,
                       both.count * sizeof(float)) == 0
               ? -1
               : 0;
  }

 private:
  std::atomic<int> blocks_ = 0;
};

/// Writes nothing, as the reference does, and advances the clock.
class Tick final : public plugin::Kernel {
 public:
  Tick(plugin::Host host, Config config, double us) : host_(host), config_(std::move(config)), us_(us) {}

  void run(const plugin::Arguments& arguments) const override {
    if (config_.find("crash") != nullptr) std::_Exit(3);
    if (config_.find("wrong") != nullptr) *static_cast<float*>(arguments.tensors[2]) = 1;
    if (config_.find("wears") != nullptr && ++runs_ > config_.integer("wears")) std::_Exit(4);
    if (config_.find("us") != nullptr) {
      host_.log(STROP_LOG_DEBUG, "ran " + config_.to_string() + " on " +
                                     std::to_string(std::bit_cast<std::uintptr_t>(arguments.tensors[0])));
    }
    clock_us += us_;
  }

 private:
  plugin::Host host_;
  Config config_;
  double us_;
  mutable std::int64_t runs_ = 0;
};

class Gears final : public plugin::Family {
 public:
  Gears(plugin::Host host, bool reference) : host_(host), reference_(reference) {}

  plugin::Description description() const override {
    return {reference_ ? "clockwork_reference" : "gears", "", "clockwork", "gemm", "", 0,
            reference_ ? STROP_FAMILY_REFERENCE : 0};
  }
  std::string version() const override { return setting("CLOCKWORK_VERSION", "1"); }
  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& /*problem*/) const override {
    if (reference_) return {Config{}};
    std::vector<Config> configs;
    std::istringstream listed(setting("CLOCKWORK_CONFIGS", ""));
    for (std::string text; std::getline(listed, text, ';');) configs.push_back(Config::parse(text));
    if (!configs.empty()) return configs;
    for (std::int64_t index = 0; index < 400; ++index) configs.push_back({{"x", index / 20}, {"y", index % 20}});
    return configs;
  }

  Estimate estimate(const Target& /*target*/, const plugin::Problem& /*problem*/, const Config& config) const override {
    return {
        .us = 1000 + (config.find("x") != nullptr ? static_cast<double>(config.integer("x") + config.integer("y")) : 0),
        .specialisable = config.find("baked") != nullptr};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    std::this_thread::sleep_for(std::chrono::microseconds(std::stoll(setting("CLOCKWORK_SLEEP", "0"))));
    std::int64_t us = config.find("us") != nullptr ? config.integer("us") : 0;
    if (is_specialised(config)) us = config.integer("baked");
    if (config.find("x") != nullptr) {
      const std::int64_t best_x = std::bit_width(static_cast<std::uint64_t>(plugin::Gemm(problem).m())) - 1;
      us = 1000 + 50 * (std::abs(config.integer("x") - best_x) + std::abs(config.integer("y") - 12));
    }
    return std::make_unique<Tick>(host_, config, us);
  }

 private:
  plugin::Host host_;
  bool reference_;
};

plugin::Manifest describe(plugin::Host host) {
  plugin::Manifest manifest{"clockwork", std::make_shared<Clockwork>()};
  for (const bool reference : {true, false}) manifest.families.push_back(std::make_unique<Gears>(host, reference));
  return manifest;
}

}  // namespace
}  // namespace strop::test

STROP_PLUGIN(strop::test::describe)
