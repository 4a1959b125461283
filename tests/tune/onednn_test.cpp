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

}  // namespace
}  // namespace strop::test
