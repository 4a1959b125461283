// The checking rule, and the conformance suite, against the kernels of plugins/toys/faulty.cpp.
#include <cmath>

#include "formats/npy.hpp"
#include "plugins/toys/toys.hpp"
#include "strop/plugin/tolerance.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

struct Mistake {
  const char* family;
  Outcome outcome;
};

std::ostream& operator<<(std::ostream& stream, const Mistake& mistake) { return stream << mistake.family; }

class Checks : public testing::TestWithParam<Mistake> {};

TEST_P(Checks, VerifyCatchesIt) {
  const Sandbox sandbox;
  const Device cpu = Context(with_plugin(sandbox, "faulty")).device("cpu");
  for (const DType dtype : {f32, f16, bf16}) {
    // Both are deep, so that one lost term is a small share of a sum, and both outputs have gaps.
    const Conv conv{.x = nhwc(dtype, {1, 256, 4, 5}),
                    .w = constant(nhwc(dtype, {8, 256, 3, 3})),
                    .y = Tensor{dtype, {1, 8, 4, 5}, {0, 1, 50, 10}},
                    .padding = {1},
                    .epilogue = {.bias = true, .activation = silu}};
    const Gemm gemm{.a = row_major(dtype, {9, 4096}),
                    .b = column_major(dtype, {4096, 7}),
                    .d = Tensor{dtype, {9, 7}, {8, 1}},
                    .beta = 2};
    for (const Problem& problem : {Problem(conv), Problem(gemm)}) {
      const Measurement result = cpu.verify(cpu.plan(problem, {.kernel = GetParam().family}));
      EXPECT_EQ(name_of(result.outcome), name_of(GetParam().outcome)) << problem.key() << "\n" << result.reason;
      EXPECT_EQ(result.reason.empty(), result.ok());
      EXPECT_EQ(result.kernel, GetParam().family);
    }
  }
}

TEST_P(Checks, TheConformanceSuiteCatchesIt) {
  const ScopedVariable plugin("STROP_PLUGIN_PATH", toy_plugin("faulty"));
  const ScopedVariable family("STROP_TEST_FAMILY", GetParam().family);
  const ScopedVariable effort("STROP_TEST_EFFORT", "low");
  const Finished suite =
      Process({binary_directory() / "test_kernels", "--gtest_filter=*.GapsAre*/cpu:*.SumsAndAlpha*/cpu"}).wait();
  if (GetParam().outcome == Outcome::ok) {
    EXPECT_EQ(suite.status, 0) << suite;
    EXPECT_WORDS(suite.out, "[  PASSED  ] 2 tests");
  } else {
    EXPECT_EQ(suite.status, 1) << suite;
    EXPECT_WORDS(suite.out, GetParam().family + std::string(" on gemm a=f16["));
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Checks,
    testing::Values(Mistake{"faultless", Outcome::ok}, Mistake{"drops_a_tap", Outcome::wrong_result},
                    Mistake{"misses_an_edge", Outcome::wrong_result}, Mistake{"sums_in_16_bits", Outcome::wrong_result},
                    Mistake{"reads_beyond", Outcome::wrong_result},
                    Mistake{"trusts_its_workspace", Outcome::wrong_result},
                    Mistake{"writes_before", Outcome::out_of_bounds}, Mistake{"writes_beyond", Outcome::out_of_bounds},
                    Mistake{"writes_a_gap", Outcome::out_of_bounds},
                    Mistake{"overruns_its_workspace", Outcome::out_of_bounds}),
    testing::PrintToStringParamName());

TEST(Rule, AllowsOneUlpAndAShareOfTheMagnitude) {
  const auto passes = [](DType dtype, double actual, double expected, double magnitude = 0) {
    return plugin::within_tolerance(dtype, actual, expected, magnitude, {0x1p-18F, 0});
  };
  EXPECT_TRUE(passes(f16, 1025, 1024));
  EXPECT_FALSE(passes(f16, 1026, 1024));
  EXPECT_TRUE(passes(f16, 1026, 1024, 0x1p18));
  EXPECT_TRUE(passes(bf16, -129, -128));
  EXPECT_FALSE(passes(bf16, -130, -128));
  EXPECT_TRUE(passes(f16, 0, 0x1p-24));
  EXPECT_FALSE(passes(f16, 0, 0x1p-23));
  EXPECT_FALSE(passes(f32, 1 + 0x1p-22, 1));

  EXPECT_TRUE(passes(f16, INFINITY, 70'000));
  EXPECT_FALSE(passes(f16, 65'504, 70'000));
  EXPECT_FALSE(passes(f16, INFINITY, 60'000));
  EXPECT_FALSE(passes(f16, -INFINITY, 70'000));
  EXPECT_FALSE(passes(f32, 3e38, INFINITY, INFINITY));
  EXPECT_FALSE(passes(f32, 2, 1, INFINITY));
  EXPECT_FALSE(passes(f32, NAN, 1, 1e30));
  EXPECT_FALSE(passes(f32, 1, NAN, NAN));
}

class Verify : public DeviceTest {};

TEST_P(Verify, TakesAndGivesHostData) {
  const Problem problem = small_gemm(2, 1, 2);
  const Plan plan = device().plan(problem);
  HostData data{{"a", formats::scatter(problem.tensor("a"), {1, 2, 3, 4})},
                {"b", formats::scatter(problem.tensor("b"), {10, 1})},
                {"d", {}}};
  EXPECT_TRUE(device().verify(plan, &data).ok());
  EXPECT_EQ(formats::gather(problem.tensor("d"), data["d"]).values, (std::vector<float>{12, 34}));
  data["a"].pop_back();
  EXPECT_ERROR(device().verify(plan, &data), invalid_argument, "15 bytes", "16");
  data = {{"q", {}}};
  EXPECT_ERROR(device().verify(plan, &data), invalid_argument, "no operand named q");
}

TEST_P(Verify, MakesVariancesThatHaveARoot) {
  const Problem problem = Pointwise{.x = row_major(f32, {300}), .variance = row_major(f32, {300})};
  HostData data{{"out", {}}};
  EXPECT_TRUE(device().verify(device().plan(problem), &data).ok());
  const std::vector<float> values = formats::gather(problem.tensor("out"), data["out"]).values;
  EXPECT_EQ(std::ranges::count_if(values, [](float value) { return std::isfinite(value); }), 300);
}

STROP_TEST_ON_EACH_DEVICE(Verify);

}  // namespace
}  // namespace strop::test
