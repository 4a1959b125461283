// The CPU's merge against std::merge, on 10^7 interleaved i32 keys. STROP_NUM_THREADS=1 compares one thread with one.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <random>

#include "strop/strop.hpp"

namespace {

constexpr std::int64_t each = 5'000'000;
constexpr int rounds = 15;

std::vector<std::int32_t> sorted_keys(unsigned seed) {
  std::vector<std::int32_t> keys(each);
  std::ranges::generate(keys, [generator = std::mt19937(seed)]() mutable { return static_cast<int>(generator()); });
  std::ranges::sort(keys);
  return keys;
}

struct Contender {
  std::string name;
  std::function<void()> run;
  std::vector<double> ms{};

  double median() {
    std::ranges::sort(ms);
    return ms[ms.size() / 2];
  }
};

}  // namespace

int main() try {
  const std::vector<std::int32_t> keys1 = sorted_keys(1);
  const std::vector<std::int32_t> keys2 = sorted_keys(2);
  std::vector<std::int32_t> expected(2 * each);
  std::vector<std::int32_t> keys(2 * each);

  const strop::Device cpu = strop::Context().device("cpu");
  const strop::Merge merge{.keys1 = {strop::DType::i32, {each}}, .keys2 = {strop::DType::i32, {each}}};
  std::vector<Contender> contenders{
      {"std::merge", [&] { std::merge(keys1.begin(), keys1.end(), keys2.begin(), keys2.end(), expected.begin()); }},
      {"std::copy", [&] { std::ranges::copy(keys2, std::ranges::copy(keys1, keys.begin()).out); }}};
  contenders.front().run();
  for (const strop::Ranked& ranked : cpu.explain(merge).ranking) {
    const strop::Plan plan = cpu.plan(merge, {.kernel = ranked.candidate.name()});
    const strop::MergeArguments arguments{.keys1 = keys1.data(), .keys2 = keys2.data(), .keys = keys.data()};
    contenders.push_back({ranked.candidate.name(), [=] { plan.run(arguments); }});
    std::ranges::fill(keys, 0);
    contenders.back().run();
    if (keys != expected) throw std::runtime_error(ranked.candidate.name() + " differs from std::merge");
  }

  for (int round = 0; round < rounds; ++round) {
    for (Contender& contender : contenders) {
      const auto start = std::chrono::steady_clock::now();
      contender.run();
      contender.ms.push_back(
          std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    }
  }
  fmt::print("{}, {}, threads: {}\n", cpu.target().model, cpu.target().architecture, cpu.target().units);
  for (Contender& contender : contenders) {
    fmt::print("{:<28} {:6.2f} ms {:5.1f}×\n", contender.name, contender.median(),
               contenders.front().median() / contender.median());
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
