// What the check of scaled products catches, against the kernels of narrow.cpp.
#include "formats/workload.hpp"
#include "plugins/toys/toys.hpp"
#include "tune/helpers.hpp"

namespace strop::test {
namespace {

class ScaledCheck : public testing::Test {
 protected:
  Outcome outcome(const std::string& fault, const std::string& words) const {
    const Problem problem = formats::parse_workload("gemm " + words, "row").row(0).problem;
    return cpu_.verify(cpu_.plan(problem, {.kernel = "narrow:fault=" + fault})).outcome;
  }

  void expect_caught(const std::string& fault, const std::string& words) const {
    EXPECT_EQ(outcome("none", words), Outcome::ok) << words;
    EXPECT_EQ(outcome(fault, words), Outcome::wrong_result) << words;
  }

 private:
  Sandbox sandbox_;
  Device cpu_ = Context(with_plugin(sandbox_, "narrow")).device("cpu");
};

TEST_F(ScaledCheck, CatchesASumOfFp8ThatIsNeverPromoted) {
  for (const std::string sizes : {"m=16 n=24 k=1024", "m=1 n=64 k=4096", "m=8 n=8 k=14336", "m=2 n=4 k=65536"})
    expect_caught("unpromoted", sizes + " dtype=e4m3 a_scale=tensor b_scale=tensor");
}

TEST_F(ScaledCheck, CatchesOneScaleFromTheWrongBlock) {
  expect_caught("stale_scale", "m=16 n=256 k=1024 dtype=e4m3 a_scale=1x128 b_scale=128x128");
  expect_caught("stale_scale", "m=1 n=32 k=4096 dtype=bf16 b_dtype=u4 a_scale=tensor b_scale=128x1");
}

TEST_F(ScaledCheck, CatchesSwappedNibbles) {
  expect_caught("swapped_nibbles", "m=1 n=8 k=4096 dtype=f16 b_dtype=u4 a_scale=tensor b_scale=128x1");
}

}  // namespace
}  // namespace strop::test
