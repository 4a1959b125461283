// What Plan::run checks, and how plans live among threads and processes.
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <set>

#include "plugins/toys/toys.hpp"
#include "support/dice.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class Plans : public testing::Test {
 protected:
  /// Into memory that holds ones.
  float* at(std::ptrdiff_t index) { return memory.data() + index; }

  Sandbox sandbox;
  Device cpu = Context(with_plugin(sandbox, "toys")).device("cpu");
  const PlanOptions plain{.kernel = "cpu_packed_gemm"};
  const PlanOptions with_workspace{.kernel = "toy_fast:gear=3,tile=16"};
  std::vector<float> memory = std::vector<float>(4096, 1);
};

/// Multiplies matrices of one value each, on all of the CPU's threads.
bool multiplies(const Plan& plan, float value) {
  const auto filled = [&](const char* name, float with) {
    return std::vector<float>(element_count(plan.problem().tensor(name)), with);
  };
  const std::vector<float> a = filled("a", value);
  const std::vector<float> b = filled("b", 2);
  std::vector<float> d = filled("d", -1);
  plan.run({.a = a.data(), .b = b.data(), .d = d.data()});
  return d == filled("d", value * 2 * static_cast<float>(plan.problem().tensor("a").shape[1]));
}

TEST_F(Plans, AConvolutionThatIsChangedAndDescribedAgainGivesItsOwnProblem) {
  Conv conv{.x = nhwc(f32, {2, 4, 8, 8}), .w = nhwc(f32, {6, 4, 3, 3}), .epilogue = {.activation = leaky_relu}};
  // The longer round outlasts the memory of recent descriptions.
  for (const int most : {3, 3, 600, 3}) {
    for (int step = 0; step < most; ++step) {
      const int padding = step / 2;
      conv.padding = {padding};
      conv.epilogue.slope = static_cast<float>(step);
      const Problem problem = cpu.plan(conv, {.kernel = "cpu_reference"}).problem();
      ASSERT_EQ(problem.tensor("y").shape[2], 6 + 2 * padding);
      ASSERT_EQ(problem.scalars().front().value, step);
    }
  }
  conv.groups = 3;
  EXPECT_ERROR(cpu.plan(conv), invalid_argument, "3 groups");
}

TEST_F(Plans, NameAMissingOrSurplusOperand) {
  const Plan plan = cpu.plan(small_gemm(), plain);
  EXPECT_ERROR(plan.run({.a = at(0), .d = at(200)}), invalid_argument, "gemm: b is null", "192 bytes");
  EXPECT_ERROR(plan.run({.a = at(0), .b = at(100), .bias = at(300), .d = at(200)}), invalid_argument,
               "bias is given, but the plan was made without it");
  EXPECT_ERROR(plan.run({.x = at(0), .w = at(100), .y = at(200)}), invalid_argument, "gemm: x is given");
  EXPECT_ERROR(plan.run({.a = at(0), .b = at(100), .c = at(300), .d = at(200), .beta = 2}), invalid_argument,
               "beta is 2, but the plan was made without it");
  EXPECT_EQ(*at(200), 1) << "a refused run has written";
}

TEST_F(Plans, NeedNoAddressForAnEmptyTensor) {
  cpu.plan(small_gemm(4, 6, 0), plain).run(GemmArguments{.d = at(0)});
  EXPECT_EQ(*at(23), 0);
  EXPECT_EQ(*at(24), 1);
}

TEST_F(Plans, TakeAlphaAndBetaFromTheProblemOrTheRun) {
  Gemm gemm = small_gemm();
  const auto result = [&](std::optional<float> alpha, std::optional<float> beta) {
    cpu.plan(gemm, plain).run({.a = at(0), .b = at(0), .c = at(0), .d = at(200), .alpha = alpha, .beta = beta});
    return *at(200);
  };
  EXPECT_EQ(result({}, 0), 8);
  gemm.beta = 10;
  EXPECT_EQ(result({}, {}), 18);
  gemm.alpha = 2;  // The cached plan serves, with this problem's scalars.
  EXPECT_EQ(result({}, {}), 26);
  EXPECT_EQ(result(3, -1), 23);
}

TEST_F(Plans, RefuseAnOutputThatOverlapsAnInput) {
  Gemm gemm = small_gemm();
  gemm.beta = 1;
  const Plan plan = cpu.plan(gemm, plain);
  EXPECT_ERROR(plan.run({.a = at(0), .b = at(100), .c = at(300), .d = at(28)}), invalid_argument, "d overlaps a");
  EXPECT_ERROR(plan.run({.a = at(0), .b = at(100), .c = at(300), .d = at(80)}), invalid_argument, "d overlaps b");
  EXPECT_ERROR(plan.run({.a = at(0), .b = at(100), .c = at(300), .d = at(304)}), invalid_argument, "d overlaps c",
               "element for element");
  gemm.c = row_major(f32, {6});
  EXPECT_ERROR(cpu.plan(gemm, plain).run({.a = at(0), .b = at(100), .c = at(300), .d = at(300)}), invalid_argument,
               "d overlaps c");
  plan.run({.a = at(0), .b = at(100), .c = at(32), .d = at(32)});
  EXPECT_EQ(*at(32), 9);
}

TEST_F(Plans, TakeSlicesOfOneConcatenation) {
  const Plan plan = cpu.plan(
      Conv{.x = {f32, {1, 4, 5}, {0, 1, 12}}, .w = nhwc(f32, {8, 4, 1}), .y = Tensor{f32, {1, 8, 5}, {0, 1, 12}}});
  EXPECT_ERROR(plan.run({.x = at(0), .w = at(100), .y = at(8)}), invalid_argument, "y overlaps x");
  plan.run({.x = at(0), .w = at(100), .y = at(4)});
  for (int index = 0; index < 60; ++index) EXPECT_EQ(*at(index), index % 12 < 4 ? 1 : 4) << index;
}

TEST_F(Plans, NeverLetAnOutputShareAnElementWithAnInput) {
  Dice dice(2);
  int interleaved = 0;
  for (int round = 0; round < 2000; ++round) {
    const auto stride = [&] { return dice.pick({-12, -6, 5, 6, 12, 18}); };
    const Gemm gemm{.a = {f32, {3, 2}, {stride(), dice.pick({-1, 1, 2})}, 4},
                    .b = row_major(f32, {2, 2}),
                    .d = Tensor{f32, {3, 2}, {stride(), dice.pick({-1, 1, 2})}, 4}};
    const std::int64_t d = 100 + dice.between(-20, 20);
    std::set<std::int64_t> elements;
    for (std::int64_t index = 0; index < 6; ++index) {
      elements.insert(100 + index / 2 * gemm.a.strides[0] + index % 2 * gemm.a.strides[1]);
      elements.insert(d + index / 2 * gemm.d->strides[0] + index % 2 * gemm.d->strides[1]);
    }
    const Plan plan = cpu.plan(gemm, plain);
    if (throws([&] { plan.run({.a = at(100), .b = at(0), .d = at(d)}); }, ErrorCode::invalid_argument, {"overlaps"})) {
      continue;
    }
    EXPECT_EQ(elements.size(), 12) << plan.problem().key() << " at " << d;
    if (std::abs(d - 100) < 5) ++interleaved;
  }
  EXPECT_GT(interleaved, 50);
}

TEST_F(Plans, CheckTheWorkspace) {
  const Plan plan = cpu.plan(small_gemm(), with_workspace);
  ASSERT_EQ(plan.workspace_bytes(), 4096);
  const GemmArguments arguments{.a = at(0), .b = at(100), .d = at(2000)};
  EXPECT_ERROR(plan.run(arguments), invalid_argument, "the workspace is null", "4096 bytes");
  EXPECT_ERROR(plan.run(arguments, at(201)), invalid_argument, "the workspace is aligned to 4 bytes");
  EXPECT_ERROR(plan.run(arguments, at(144)), invalid_argument, "overlap b");
  EXPECT_ERROR(plan.run(arguments, at(980)), invalid_argument, "overlap d");
  plan.run(arguments, at(976));
  EXPECT_EQ(*at(2000), 8);
}

TEST_F(Plans, CheckThePreparedBuffer) {
  Gemm gemm = small_gemm();
  gemm.b.constant = true;
  const Plan plan = cpu.plan(gemm, with_workspace);
  ASSERT_EQ(plan.prepared_bytes(), 192);
  EXPECT_ERROR(plan.prepare(nullptr, at(200)), invalid_argument, "b is null");
  EXPECT_ERROR(plan.prepare(at(100), at(201)), invalid_argument, "prepared buffer is aligned to 4");
  EXPECT_ERROR(plan.prepare(at(100), at(120)), invalid_argument, "prepared buffer overlaps b");
  EXPECT_ERROR(plan.run({.a = at(0), .b = at(100), .d = at(300)}, at(1000)), invalid_argument, "Plan::prepare", "null");
  EXPECT_ERROR(plan.run({.a = at(0), .d = at(240), .prepared = at(200)}, at(1000)), invalid_argument,
               "d overlaps the prepared buffer");
  EXPECT_ERROR(plan.run({.a = at(0), .d = at(300), .prepared = at(2000)}, at(1000)), invalid_argument,
               "workspace's 4096 bytes overlap the prepared buffer");
}

TEST_F(Plans, NeedOnlyThePreparedFormOfTheWeights) {
  Gemm gemm = small_gemm(4, 64, 8);
  gemm.b.constant = true;
  const Plan plan = cpu.plan(gemm, plain);
  ASSERT_NE(plan.prepared_bytes(), 0);
  const Buffer prepared = cpu.allocate(plan.prepared_bytes());
  plan.prepare(std::vector<float>(512, 3).data(), prepared.data());
  plan.run({.a = at(0), .d = at(100), .prepared = prepared.data()});
  EXPECT_EQ(*at(355), 24);
}

// This source form is a promise to users. It needs a GPU and real buffers, so it is only compiled.
[[maybe_unused]] void as_designed(const void* x, const void* w, const void* bias, void* y, void* workspace,
                                  Stream stream) {
  // clang-format off
  strop::Context context;
  strop::Device gpu = context.device("cuda:0");
  strop::Conv conv{.x = strop::nhwc(f16, {32, 3, 224, 224}), .w = strop::nhwc(f16, {64, 3, 7, 7}),
                   .stride = {2, 2}, .padding = {3, 3}, .epilogue = {.bias = true, .activation = relu}};
  strop::Plan plan = gpu.plan(conv, {.select = strop::Select::tune});
  plan.run({.x = x, .w = w, .bias = bias, .y = y}, workspace, stream);
  // clang-format on
}

TEST_F(Plans, OutliveTheirContext) {
  const Plan plan = Context(with_plugin(sandbox, "toys")).device("cpu").plan(small_gemm(), {.kernel = "toy_favoured"});
  EXPECT_TRUE(multiplies(plan, 3));
  EXPECT_ERROR(cpu.verify(plan), invalid_argument, "another device or context");
}

TEST_F(Plans, AreMadeAndRunByManyThreadsAtOnce) {
  const Plan shared = cpu.plan(small_gemm(200, 130, 20), plain);
  std::vector<std::future<bool>> threads(8);
  for (int thread = 0; thread < std::ssize(threads); ++thread) {
    threads[thread] = std::async(std::launch::async, [&, thread] {
      bool right = true;
      for (int round = 1; round <= 10; ++round) {
        const auto value = static_cast<float>(thread * 10 + round);
        right = right && multiplies(shared, value) && multiplies(cpu.plan(small_gemm(round * 30), plain), value);
      }
      return right;
    });
  }
  for (std::future<bool>& thread : threads) EXPECT_TRUE(thread.get());
}

TEST_F(Plans, RunOnBothSidesOfAFork) {
  const ScopedVariable threads("STROP_NUM_THREADS", "3");
  const Device device = sandbox.context().device("cpu");
  const Plan plan = device.plan(small_gemm(500, 600, 20), plain);
  ASSERT_TRUE(multiplies(plan, 1));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A pool that waits for its parent's threads would hang.
    _exit(multiplies(plan, 2) && multiplies(device.plan(small_gemm(400, 600, 8), plain), 3) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(multiplies(plan, 4));
}

}  // namespace
}  // namespace strop::test
