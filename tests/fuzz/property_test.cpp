// Seeded mutations of good inputs, through the fuzzers' targets.
#include <gtest/gtest.h>

#include "fuzz/targets.hpp"
#include "runtime/text_file.hpp"
#include "support/dice.hpp"
#include "support/environment.hpp"

namespace strop::test {
namespace {

std::string mutated(std::string text, Dice& dice) {
  for (std::int64_t changes = dice.between(1, 2); changes > 0 && !text.empty(); --changes) {
    const std::size_t at = dice.between(0, std::ssize(text) - 1);
    const std::size_t length = dice.between(0, 5);
    switch (dice.between(0, 3)) {
      case 0: text.erase(at, length); break;
      case 1: text[at] = static_cast<char>(dice.between(0, 255)); break;
      case 2: text.insert(at, text.substr(dice.between(0, std::ssize(text) - 1), 4 * length)); break;
      default:
        text.replace(at, length / 4,
                     dice.pick({"0", "-", "9223372036854775807", "1e308", ".5", "null", "[", "]", "{}", "\"", ",", "**",
                                "//", "%", "<<", " not "}));
    }
  }
  return text;
}

/// Some mutations must be taken and some refused, or they would show nothing.
void check(bool (*target)(std::string_view), const std::vector<std::string>& samples, int rounds) {
  Dice dice(2024);
  for (const std::string& sample : samples) {
    ASSERT_TRUE(target(sample)) << sample;
    int taken = 0;
    for (int round = 0; round < rounds; ++round) {
      const std::string text = mutated(sample, dice);
      ASSERT_NO_THROW(taken += target(text) ? 1 : 0) << text;
    }
    EXPECT_GT(taken, rounds / 50);
    EXPECT_LT(taken, rounds);
  }
}

TEST(Properties, OfExpressions) {
  check(fuzz::expression,
        {"32 <= a * size[0] // 2 % 77 <= 1024 and not b > 2 ** -a or word in ['x', 'y']",
         "[1, 2] + [2**i << 1 for i in range(0, 6, a) if i != 4] + list(range(max(size), 70))",
         "int(a / b) if abs(-b) else min(a, 1)"},
        2000);
}

std::string sample(const std::string& path) { return detail::read_file(source_directory() / path, 1U << 20U); }

TEST(Properties, OfSpecs) {
  check(fuzz::spec, {sample("examples/search/transpose.json"), sample("tests/tune/fixtures/doubled.T1.json")}, 600);
}

TEST(Properties, OfRecordings) {
  check(fuzz::recording, {sample("tests/tune/fixtures/cache.json"), sample("tests/tune/fixtures/results.T4.json")},
        600);
}

TEST(Properties, OfModels) {
  check(fuzz::model, {sample("tests/fuzz/seeds/onnx"), sample("tests/data/model_v1.strop")}, 1500);
}

TEST(Properties, OfWorkloadsArraysAndResults) {
  using Target = std::pair<std::string, bool (*)(std::string_view)>;
  for (const auto& [name, target] : {Target{"npy", fuzz::npy},
                                     {"benchmark", fuzz::benchmark},
                                     {"table", fuzz::table},
                                     {"words", fuzz::words},
                                     {"miopen", fuzz::miopen},
                                     {"rocblas", fuzz::rocblas},
                                     {"hipblaslt", fuzz::hipblaslt},
                                     {"tunable_op", fuzz::tunable_op},
                                     {"json_workload", fuzz::json_workload},
                                     {"profile", fuzz::profile},
                                     {"trace", fuzz::trace}}) {
    SCOPED_TRACE(name);
    check(target, {sample("tests/fuzz/seeds/" + name)}, 1000);
  }
}

}  // namespace
}  // namespace strop::test
