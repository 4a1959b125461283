// What oneDNN must do beyond the cases that every family is held to.
#include "tune/helpers.hpp"

namespace strop::test {
namespace {

/// Makes oneDNN available, on two threads.
class OneDnn : public testing::Test {
 protected:
  void SetUp() override {
    hide_onednn(false);
    if (cpu_.explain(cpu_gemm(), vendor()).ranking.empty()) GTEST_SKIP() << "oneDNN is absent";
  }
  void TearDown() override { hide_onednn(true); }

  static PlanOptions vendor() { return {.engines = Engines::vendor}; }
  const Sandbox& sandbox() const { return sandbox_; }
  const Device& cpu() const { return cpu_; }

 private:
  ScopedVariable threads_{"STROP_NUM_THREADS", "2"};
  Sandbox sandbox_;
  Device cpu_ = sandbox_.context().device("cpu");
};

TEST_F(OneDnn, ComputesInTheChildOfAFork) {
  for (const auto& [candidate, us] : cpu().explain(cpu_gemm(200, 200, 200), vendor()).ranking) {
    const Plan plan = cpu().plan(cpu_gemm(200, 200, 200), {.kernel = candidate.name()});
    ASSERT_TRUE(cpu().verify(plan).ok());
    ASSERT_TRUE(holds_in_a_child([&] { return cpu().verify(plan).ok(); })) << candidate.name();
    EXPECT_TRUE(cpu().verify(plan).ok());
  }
}

TEST_F(OneDnn, IsNotFaultedForSkippingThePadding) {
  const Finished finished = run_strop(
      sandbox(),
      "check --device cpu --kernel onednn conv_backward_weight n=2 c=16 h=9 w=9 k=24 r=3 s=3 pad=1 dtype=f32");
  EXPECT_EQ(finished.status, 0) << finished;
}

TEST_F(OneDnn, ServesBothGradientsWithEachOfItsKernels) {
  const Tensor x = nhwc(f32, {2, 16, 9, 11});
  const Tensor dy = nhwc(f32, {2, 32, 5, 6});
  for (const std::int64_t groups : {1, 2}) {
    const Tensor w = nhwc(f32, {32, 16 / groups, 3, 3});
    const Problem data = ConvBackwardData{.dy = dy, .w = w, .dx = x, .stride = {2}, .padding = {1}, .groups = groups};
    const Problem weight =
        ConvBackwardWeight{.dy = dy, .x = x, .dw = w, .stride = {2}, .padding = {1}, .groups = groups};
    for (const Problem& problem : {data, weight}) {
      const std::vector<Ranked> ranking = cpu().explain(problem, vendor()).ranking;
      EXPECT_FALSE(ranking.empty()) << problem.key();
      for (const auto& [candidate, us] : ranking)
        EXPECT_EQ(cpu().verify(cpu().plan(problem, {.kernel = candidate.name()})).reason, "") << candidate.name();
    }
  }
}

TEST_F(OneDnn, MultipliesIntegersOnlyWhereItsSumsAreExact) {
  const Problem problem = Gemm{{DType::u8, {40, 256}}, column_major(DType::i8, {256, 48})};
  EXPECT_FALSE(cpu().explain(problem, {.engines = Engines::vendor, .allow_narrow_accumulator = true}).ranking.empty());
  for (const auto& [candidate, us] : cpu().explain(problem, vendor()).ranking)
    EXPECT_EQ(cpu().verify(cpu().plan(problem, {.kernel = candidate.name()})).reason, "") << candidate.name();
}

// Only some processors would show it in their results, but oneDNN's log names any leave that it has.
TEST_F(OneDnn, GetsNoLeaveToComputeF32InBf16) {
  const ScopedVariable mode("ONEDNN_DEFAULT_FPMATH_MODE", "BF16");
  const ScopedVariable verbose("ONEDNN_VERBOSE", "1");
  for (const std::string row : {"gemm m=16 n=16 k=16 epilogue=bias", "conv c=16 h=8 w=8 k=16 r=3 s=3"}) {
    const Finished run = run_strop(sandbox(), "run --device cpu --kernel onednn " + row + " dtype=f32");
    ASSERT_EQ(run.status, 0) << run;
    EXPECT_THAT(run.out, testing::ContainsRegex("exec,cpu,(matmul|convolution)"));
    EXPECT_THAT(run.out, testing::Not(testing::HasSubstr("fpmath:bf16")));
  }
}

}  // namespace
}  // namespace strop::test
