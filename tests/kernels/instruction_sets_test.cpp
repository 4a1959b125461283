// The CPU's families on every instruction set that the machine has, on what they read in place: f32, mostly packed.
#include <cmath>

#include "kernels/conformance.hpp"
#include "kernels/oracle.hpp"
#include "kernels/shapes.hpp"
#include "kernels/stage.hpp"
#include "support/dice.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

Epilogue model_epilogue(Dice& dice) {
  return {.bias = !dice.one_in(4),
          .activation = dice.pick({Activation::none, relu, relu, relu6, hardswish, silu, gelu})};
}

Conv model_layer(Dice& dice, int seed) {
  Layer layer{.n = dice.between(1, 2),
              .h = dice.between(1, 19),
              .w = dice.between(1, 26),
              .filter = dice.pick({3, 3, 3, 1, 5, 7}),
              .stride = dice.pick({1, 1, 2})};
  const std::int64_t group = dice.pick({2, 4, 8, 16});
  switch (seed % 5) {
    case 0: layer.c = layer.k = layer.groups = dice.pick({8, 16, 40, 80}); break;
    case 1: layer.c = layer.k = group * (layer.groups = dice.between(2, 48 / group + 1)); break;
    case 2: layer.c = 3, layer.k = dice.pick({16, 24, 96}); break;
    case 3: layer.k = dice.between(1, 3) * (layer.c = layer.groups = dice.between(2, 40)); break;
    default: layer.c = dice.between(1, 80), layer.k = dice.between(1, 150), layer.filter = dice.pick({1, 3});
  }
  Conv conv = layer.conv(dice.one_in(8) ? dice.pick({f16, bf16}) : f32);
  if (dice.one_in(5)) conv.x = nchw(conv.x.dtype, conv.x.shape);
  if (dice.one_in(4)) conv.padding = {dice.between(0, 4)}, conv.padding_after = {layer.filter - dice.between(0, 1)};
  conv.w.constant = !dice.one_in(3);
  conv.epilogue = model_epilogue(dice);
  conv.epilogue.scale = dice.one_in(4);
  conv.epilogue.residual = dice.one_in(4);
  return conv;
}

Gemm model_product(Dice& dice) {
  const auto m = dice.pick<std::int64_t>({1, dice.between(2, 17), dice.between(18, 200)});
  Gemm gemm =
      Product{m, dice.between(1, 200), dice.between(1, 700), dice.pick({"nn", "nt", "nt", "tn", "tt"})}.gemm(f32);
  gemm.b.dtype = dice.pick({f32, f32, f32, f16, bf16});
  gemm.b.constant = dice.one_in(3);
  gemm.alpha = dice.pick({1.0F, 1.0F, -0.5F});
  gemm.beta = dice.pick({0.0F, 1.0F, 2.0F});
  gemm.epilogue = model_epilogue(dice);
  return gemm;
}

/// Draws until the reference can do it in a moment.
Problem model_problem(int seed) {
  for (Dice dice(seed);;) {
    const Conv conv = model_layer(dice, seed);
    Problem problem = seed % 4 == 0                       ? Problem(model_product(dice))
                      : seed % 12 == 1                    ? Problem(transposed(conv))
                      : seed % 12 == 7 || seed % 20 == 15 ? Problem(backward_weight(conv))
                                                          : Problem(conv);
    if (problem.flops() < 2e6) return problem;
  }
}

/// Those of the best instruction set, if it has any, and of the portable one.
std::vector<std::pair<Device, Plan>> plans_in_pairs(const Sandbox& sandbox, const Problem& problem) {
  std::vector<std::pair<Device, Plan>> plans;
  for (const char* name : {"", "portable"}) {
    const ScopedVariable set("STROP_CPU_ISA", name);
    const Device cpu = sandbox.context().device("cpu");
    const Explanation why = cpu.explain(problem, {.engines = Engines::native});
    for (int seen = 0; const Ranked& ranked : why.ranking) {
      if (ranked.candidate.config.find("pairs") != nullptr && seen++ % 5 == 0)
        plans.emplace_back(cpu, cpu.plan(problem, {.kernel = ranked.candidate.name()}));
    }
  }
  EXPECT_FALSE(plans.empty()) << problem.key();
  return plans;
}

TEST(InstructionSets, PairsOfBf16LoseNoSmallValue) {
  const Sandbox sandbox;
  if (sandbox.context().device("cpu").target().architecture == "neon") GTEST_SKIP() << "no kernel for Arm takes pairs";
  Gemm constant_b = Product{.m = 19, .n = 70, .k = 1100, .layout = "nn"}.gemm(bf16);
  constant_b.b.constant = true;
  const Conv conv = Layer{.n = 1, .c = 20, .k = 24, .w = 9, .stride = 1, .groups = 2}.conv(bf16);
  for (const Problem& problem : std::vector<Problem>{Product{}.gemm(bf16), constant_b, conv, Layer{.c = 18}.conv(bf16),
                                                     backward_data(Layer{.c = 6, .k = 10, .stride = 2}.conv(bf16))}) {
    const auto plans = plans_in_pairs(sandbox, problem);
    for (const auto& [first, second] : {std::pair(0, 0), {-130, 100}, {100, -130}, {-64, -66}}) {
      Case given(problem, Data::integers);
      for (std::size_t at = 0; at < problem.operands().size() - 1; ++at) {
        const std::string& name = problem.operands()[at].name;
        std::vector<float> values = given.values(name);
        for (float& value : values) value = std::ldexp(value, at == 0 ? first : at == 1 ? second : first + second);
        given.assign(name, values);
      }
      for (const auto& [cpu, plan] : plans) {
        const std::vector<Scalar> scalars(problem.scalars().begin(), problem.scalars().end());
        EXPECT_EQ(Oracle(cpu, given).fault(Stage(cpu, problem, given.inputs, 64).run(plan, scalars), {}), "")
            << describe(plan) << " at 2^" << first;
      }
    }
  }
  const Attention attention{.q = {bf16, {2, 4, 50, 40}}, .k = {bf16, {2, 2, 150, 40}}, .v = {bf16, {2, 2, 150, 24}}};
  for (const auto& [cpu, plan] : plans_in_pairs(sandbox, attention))
    EXPECT_EQ(cpu.verify(plan).reason, "") << describe(plan);
}

TEST(InstructionSets, EachGivesTheReferencesValues) {
  const Sandbox sandbox;
  const ScopedVariable threads("STROP_NUM_THREADS", "3");
  std::vector<Device> devices;
  for (const char* name : {"avx512", "avx2", "sse4", "neon", "portable"}) {
    const ScopedVariable set("STROP_CPU_ISA", name);
    try {
      devices.push_back(Context(sandbox.options()).device("cpu"));
      EXPECT_EQ(devices.back().target().architecture, name);
    } catch (const Error& error) {
      EXPECT_WORDS(error.what(), "but this machine has");
    }
  }
  ASSERT_FALSE(devices.empty());

  std::map<std::string, int> runs;
  for (int seed = 0; seed < (low_effort() ? 60 : 240); ++seed) {
    Dice dice(seed);
    Case given(model_problem(seed), Data::random);
    if (given.problem.find("residual") != nullptr && dice.one_in(2)) given.share("residual", "y");
    const Oracle oracle(devices.front(), given);
    for (const Device& device : devices) {
      Stage stage(device, given.problem, given.inputs, dice.one_in(2) ? 4096 : 0, given.owners);
      const std::vector<Ranked> ranking =
          device.explain(given.problem, {.select = Select::heuristic, .engines = Engines::native}).ranking;
      std::map<std::string, std::vector<std::string>> by_family;
      for (const Ranked& each : ranking) by_family[each.candidate.family].push_back(each.candidate.name());
      for (const auto& [family, names] : by_family) {
        for (const std::string& name : {names.front(), names[dice.between(0, std::ssize(names) - 1)]}) {
          const Plan plan = device.plan(given.problem, {.kernel = name});
          EXPECT_EQ(oracle.fault(stage.run(plan), {}), "")
              << device.target().architecture << " " << describe(plan) << given.note;
          ++runs[device.target().architecture + " " + family];
        }
      }
    }
  }
  EXPECT_EQ(runs.size(), 4 * devices.size()) << testing::PrintToString(runs);
  std::cout << testing::PrintToString(runs) << "\n";
}

}  // namespace
}  // namespace strop::test
