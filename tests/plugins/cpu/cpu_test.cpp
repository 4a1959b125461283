// The CPU reference against values worked out elsewhere, since all other kernels are held against it; long sums; and
// threads.
#include <sched.h>

#include <bit>
#include <cmath>
#include <thread>

#include "formats/npy.hpp"
#include "formats/workload.hpp"
#include "plugins/toys/toys.hpp"
#include "strop/plugin/element.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::test {
namespace {

using Values = std::vector<float>;

Plan reference(const Problem& problem) { return Context().device("cpu").plan(problem, {.kernel = "cpu_reference"}); }

TEST(CpuReference, ActivationsFollowTheirDefinitions) {
  const Values x{-4, -1, 0.5, 7, NAN};
  const std::map<Activation, std::vector<double>> definitions{
      {relu, {0, 0, 0.5, 7}},
      {relu6, {0, 0, 0.5, 6}},
      {leaky_relu, {-1, -0.25, 0.5, 7}},
      {hardswish, {0, -0.3333333333, 0.2916666667, 7}},
      {sigmoid, {0.01798620996, 0.2689414214, 0.6224593312, 0.9990889488}},
      {silu, {-0.07194483985, -0.2689414214, 0.3112296656, 6.993622642}},
      {gelu, {-0.0001266849673, -0.1586552539, 0.3457312306, 7}},
      {gelu_tanh, {-0.00007024594819, -0.1588080094, 0.3457140098, 7}}};
  for (const auto& [activation, expected] : definitions) {
    Gemm gemm = small_gemm(1, 5, 0);
    gemm.epilogue = {.bias = true, .activation = activation, .slope = 0.25};
    Values y(5);
    reference(gemm).run(GemmArguments{.bias = x.data(), .d = y.data()});
    for (int at = 0; at < 4; ++at) EXPECT_FLOAT_EQ(y[at], expected[at]) << name_of(activation) << " of " << x[at];
    EXPECT_TRUE(std::isnan(y[4])) << name_of(activation);
  }
}

TEST(CpuReference, AppliesTheEpilogueInOrder) {
  const Values x{1, 2, 3};
  const Values w{10, 1};
  const Values scale{-2};
  const Values bias{30};
  const Values residual{100, -7, 5};
  for (const bool after : {false, true}) {
    const Conv conv{.x = nchw(f32, {1, 1, 3}),
                    .w = nchw(f32, {1, 1, 2}),
                    .padding = {1},
                    .padding_after = {0},
                    .epilogue = {true, true, true, relu, 0, after}};
    Values y(3);
    reference(conv).run(ConvArguments{x.data(), w.data(), scale.data(), bias.data(), residual.data(), y.data()});
    EXPECT_EQ(y, after ? (Values{128, -1, 5}) : (Values{128, 0, 0}));  // The sums are 1, 12 and 23.
  }
}

TEST(CpuReference, SumsInDoublePrecision) {
  const Values a{0x1p30, 1, -0x1p30};
  const Values ones{1, 1, 1};
  Values d(1);
  reference(small_gemm(1, 1, 3)).run({.a = a.data(), .b = ones.data(), .d = d.data()});
  EXPECT_EQ(d[0], 1);
}

TEST(Elements, RoundEveryValueToNearestAndTiesToEven) {
  for (const DType dtype : {f16, bf16}) {
    const auto load = [&](std::uint16_t bits) { return plugin::load_element(dtype, &bits, 0); };
    const auto store = [&](float value) {
      std::uint16_t bits = 0;
      plugin::store_element(dtype, &bits, 0, value);
      return bits;
    };
    for (int bits = 0; bits <= 0xffff; ++bits) {
      const float value = load(bits);
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(load(store(value)))) << bits;
        continue;
      }
      ASSERT_EQ(store(value), bits);
      ASSERT_TRUE(dtype != f16 || value == std::bit_cast<plugin::Half>(static_cast<std::uint16_t>(bits))) << bits;
      if (std::isinf(value)) continue;
      const float step = std::isinf(load(bits + 1)) ? value - load(bits - 1) : load(bits + 1) - value;
      const float tie = value + step / 2;
      ASSERT_EQ(store(std::nextafter(tie, value)), bits);
      ASSERT_EQ(store(tie), bits + bits % 2);
      ASSERT_EQ(store(std::nextafter(tie, 2 * tie)), bits + 1);
    }
  }
}

/// Holds each of a family's configs to the rule, with ones for the first operand and 0.1 for the second. Every rounding
/// of such a sum goes the same way.
void expect_exact_long_sums(const std::string& family, const std::string& row) {
  const ScopedVariable threads("STROP_NUM_THREADS", "1");
  const Device cpu = Context().device("cpu");
  const Problem problem = formats::parse_workload(row, "row").row(0).problem;
  HostData data;
  for (const auto& [name, tensor, output] : problem.operands().first(2))
    data[name] = formats::scatter(tensor, Values(element_count(tensor), data.empty() ? 1 : 0.1F));
  const Explanation all = cpu.explain(problem, {.select = Select::heuristic, .kernel = family});
  ASSERT_FALSE(all.ranking.empty()) << row;
  for (const auto& [candidate, us] : all.ranking)
    EXPECT_EQ(cpu.verify(cpu.plan(problem, {.kernel = candidate.name()}), &data).reason, "") << candidate.name() << row;
}

TEST(CpuLongSums, OfAPackedGemmDoNotDrift) {
  for (const char* row :
       {"gemm m=2 n=33 k=65536 layout=nn dtype=f32", "gemm m=1 n=1 k=1000000 dtype=f32",
        "gemm m=1 n=2 k=1000000 dtype=f16 out_dtype=f32", "gemm m=1 n=2 k=1000000 dtype=bf16",
        "conv c=4096 h=3 w=3 k=2 r=3 s=3 dtype=f32", "conv_transpose c=16384 h=2 w=2 k=2 r=3 s=3 stride=2 dtype=f32",
        "conv_backward_data c=2 h=4 w=4 k=4096 r=3 s=3 dtype=f32",
        "conv_backward_weight n=4 c=1 h=224 w=224 k=2 r=1 s=1 dtype=f32"}) {
    expect_exact_long_sums("cpu_packed_gemm", row);
  }
}

TEST(CpuLongSums, OfTheOtherFamiliesDoNotDrift) {
  expect_exact_long_sums("cpu_skinny_gemm", "gemm m=5 n=7 k=100003 layout=nt dtype=f32");
  expect_exact_long_sums("cpu_channelwise", "conv c=2 h=32 w=32 k=2 groups=2 r=31 s=31 dtype=f32");
  expect_exact_long_sums("cpu_channelwise", "conv c=8 h=30 w=31 k=8 groups=2 r=30 s=30 dtype=f32");
  for (const std::string image : {"n=2 h=4 w=16000", "n=200 h=100 w=7"}) {
    expect_exact_long_sums("cpu_depthwise_gradient",
                           "conv_backward_weight c=2 k=2 groups=2 r=3 s=3 pad=1 dtype=f32 " + image);
  }
}

TEST(CpuLongSums, TakeEveryTermOnce) {
  const Device cpu = Context().device("cpu");
  for (const char* row : {"gemm m=9 n=50 k=40001 layout=nn epilogue=bias_relu", "gemm m=5 n=7 k=13001 layout=nt",
                          "conv c=8 h=20 w=30 k=8 groups=2 r=15 s=15 pad=7 epilogue=bias",
                          "conv_backward_weight c=3 h=70 w=2001 k=3 groups=3 r=3 s=5 pad=2 stride=2"}) {
    const Problem problem = formats::parse_workload(row + std::string(" dtype=f32"), "row").row(0).problem;
    EXPECT_EQ(cpu.verify(cpu.plan(problem, {.select = Select::heuristic})).reason, "") << row;
  }
}

TEST(CpuThreads, ComeFromTheVariableAndChangeNoBit) {
  const Problem problem = small_gemm(200, 300, 300);
  std::vector<HostData> results;
  for (const int count : {1, 3}) {
    const ScopedVariable threads("STROP_NUM_THREADS", std::to_string(count));
    const Device cpu = Context().device("cpu");
    EXPECT_EQ(cpu.target().units, count);
    Config config = cpu.plan(problem, {.kernel = "cpu_packed_gemm"}).candidate().config;
    config.set("block_k", std::int64_t{128});  // The one parameter that changes the order of a sum.
    config.set("pack_b", std::int64_t{1});
    const Plan plan = cpu.plan(problem, {.kernel = "cpu_packed_gemm:" + config.to_string()});
    EXPECT_TRUE(cpu.verify(plan, &results.emplace_back(HostData{{"d", {}}})).ok());
  }
  EXPECT_TRUE(results[0] == results[1]);
  const ScopedVariable threads("STROP_NUM_THREADS", "0");
  EXPECT_ERROR(Context().device("cpu"), unsupported, "STROP_NUM_THREADS is '0'");
}

/// The threads of this process.
std::ptrdiff_t thread_count() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

TEST(CpuThreads, FollowTheAffinityAndKeyTheDatabase) {
  const Sandbox sandbox;
  const Problem problem = small_gemm(40, 40, 40);
  const PlanOptions few{.engines = Engines::native, .budget = {.evaluations = 2}};
  const ScopedVariable unset("STROP_NUM_THREADS", "");
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    const Device cpu = Context(sandbox.options()).device("cpu");
    EXPECT_EQ(cpu.target().units, 1);
    cpu.tune(problem, few);
  }).join();
  for (const int count : {1, 2}) {
    const ScopedVariable threads("STROP_NUM_THREADS", std::to_string(count));
    EXPECT_EQ(Context(sandbox.options()).device("cpu").plan(problem).source(),
              count == 1 ? Source::database : Source::heuristic);
  }
}

TEST(CpuThreads, ServeManyCallersAndStartAgainAfterAFork) {
  const ScopedVariable threads("STROP_NUM_THREADS", "3");
  const Plan plan = Context().device("cpu").plan(small_gemm(200, 100, 100), {.select = Select::heuristic});
  const Values ones(200 * 100, 1);
  const auto is_right = [&] {
    Values d(200 * 100);
    plan.run({.a = ones.data(), .b = ones.data(), .d = d.data()});
    return d == Values(d.size(), 100);
  };
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int run = 0; run < 20; ++run) EXPECT_TRUE(is_right());
      });
    }
  }
  EXPECT_EXIT(std::_Exit(thread_count() == 1 && is_right() && thread_count() == 3 ? 0 : 1), testing::ExitedWithCode(0),
              "");
}

}  // namespace
}  // namespace strop::test
