// Searches on the CPU whose reference would take longer than they may, against the kernels of patchy.cpp.
#include "formats/workload.hpp"
#include "plugins/toys/toys.hpp"
#include "tune/helpers.hpp"

namespace strop::test {
namespace {

/// Its parameter says whether there is a worker.
class LongReference : public testing::TestWithParam<bool> {
 protected:
  Device cpu() const {
    Context::Options options = with_plugin(sandbox_, "patchy");
    options.isolate = GetParam();
    return Context(options).device("cpu");
  }

  /// Its inputs are small, since A has one row and B one column.
  static Gemm zeros(std::int64_t side, std::int64_t depth) {
    return {.a = Tensor{f32, {side, depth}, {0, 1}}, .b = Tensor{f32, {depth, side}, {1, 0}}, .alpha = 0};
  }

  /// The whole reference would take a quarter of an hour.
  static Gemm endless() { return zeros(1001, 1'000'000); }

  Outcome outcome(const Problem& problem, const std::string& fault, Budget budget) const {
    return cpu().tune(problem, {.kernel = "patchy:fault=" + fault, .budget = budget}).measurements.at(0).outcome;
  }

 private:
  ScopedVariable threads_{"STROP_NUM_THREADS", "1"};
  Sandbox sandbox_;
};

TEST_P(LongReference, StopsForTheBudget) { EXPECT_EQ(outcome(endless(), "none", {.seconds = 0.1}), Outcome::ok); }

TEST_P(LongReference, ItsLeastSampleHasBothEndsAndEachPlaceInATile) {
  for (const char* fault : {"first", "last", "every", "unwritten"})
    EXPECT_EQ(outcome(zeros(501, 300), fault, {.seconds = 0}), Outcome::wrong_result) << fault;
  EXPECT_EQ(outcome(zeros(501, 300), "one", {.seconds = 0}), Outcome::ok) << "it is not a sample";
}

TEST_P(LongReference, TakesInEveryOutputIfThereIsTime) {
  EXPECT_EQ(outcome(zeros(501, 100), "one", {}), Outcome::wrong_result);
  EXPECT_EQ(outcome(zeros(501, 101), "one", {.seconds = 1000}), Outcome::wrong_result);
}

TEST_P(LongReference, ReportsProgressAndEndsWhenThatThrows) {
  const Device device = cpu();
  int calls = 0;
  const auto interrupt = [&](const Progress& progress) {
    EXPECT_EQ(progress.done, 0U);
    if (++calls == 3) throw Error(ErrorCode::internal, "is interrupted");
  };
  EXPECT_ERROR(device.tune(endless(), {.kernel = "patchy", .progress = interrupt}), internal, "is interrupted");
  EXPECT_TRUE(device.tune(zeros(8, 8), {.kernel = "patchy:fault=none"}).measurements.at(0).ok());
}

INSTANTIATE_TEST_SUITE_P(, LongReference, testing::Bool());

TEST(SampledCheck, PassesRightKernelsInEveryDirection) {
  const ScopedVariable threads("STROP_NUM_THREADS", "1");
  const Sandbox sandbox;
  const Device cpu = sandbox.context().device("cpu");
  std::vector<Problem> problems{Pointwise{.x = row_major(f16, {700, 1000}), .activation = relu}};
  for (const std::string operation : {"conv", "conv_transpose", "conv_backward_data", "conv_backward_weight"}) {
    const std::string row = operation + " dtype=f32 n=2 c=40 h=30 w=31 k=50 r=3 s=3 pad=1";
    problems.push_back(formats::parse_workload(row, "row").row(0).problem);
  }
  for (const Problem& problem : problems)
    EXPECT_EQ(cpu.tune(problem, {.budget = {.seconds = 0}}).measurements.at(0).reason, "") << problem.key();
}

}  // namespace
}  // namespace strop::test
