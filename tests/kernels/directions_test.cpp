// Transposed convolution and the two gradients.
#include <cmath>
#include <numeric>

#include "formats/npy.hpp"
#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"
#include "kernels/stage.hpp"
#include "runtime/parallel.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class Directions : public Conformance {};

std::vector<Problem> other_directions(const Conv& conv) {
  return {backward_data(conv), backward_weight(conv), transposed(conv)};
}

TEST_P(Directions, RandomProblems) {
  std::vector<Case> cases;
  for (const Conv& conv : small_random_convs(low_effort() ? 6 : 50)) {
    for (const Problem& problem : other_directions(conv)) cases.emplace_back(problem, Data::random);
  }
  for (const DType dtype : {f16, f32})
    cases.emplace_back(backward_weight(Layer{.groups = 64}.conv(dtype)), Data::random);
  check(cases, 1);
  expect_each_family_ran("conv_backward_weight");
}

// Random problems are too small to have slices or several tiles for each block, and few are dense and aligned.
TEST_P(Directions, ManyConfigsOfDenseLayers) {
  if (low_effort() || GetParam() == "cpu") GTEST_SKIP() << "for a GPU at full effort";
  std::vector<Case> cases;
  for (const Layer& layer : {Layer{.n = 5, .c = 72, .k = 136, .h = 15, .w = 13},
                             Layer{.n = 5, .c = 128, .k = 72, .h = 15, .w = 18, .stride = 2},
                             Layer{.n = 9, .c = 136, .k = 200, .h = 15, .w = 13, .filter = 1},
                             Layer{.n = 70, .c = 64, .k = 24, .h = 31, .w = 30, .filter = 1, .stride = 2},
                             Layer{.c = 160, .k = 160, .h = 20, .w = 19, .filter = 4, .stride = 3, .groups = 2}}) {
    for (const Problem& problem : other_directions(layer.conv())) cases.emplace_back(problem, Data::integers);
  }
  for (const std::int64_t stride : {10, 16}) {
    const Conv signal{.x = channels_last(f16, {3, 40, 700}),
                      .w = channels_last(f16, {72, 40, 20}),
                      .stride = {stride},
                      .padding = {5}};
    cases.emplace_back(transposed(signal), Data::integers);
  }
  for (const std::int64_t filter : {1, 3}) {
    Conv planar = Layer{.n = 3, .c = 40, .k = 72, .h = 12, .w = 14, .filter = filter}.conv();
    planar.x = nchw(f16, planar.x.shape);
    cases.emplace_back(planar, Data::integers);
    cases.emplace_back(backward_data(planar), Data::integers);
  }
  check(cases, 4);
}

TEST_P(Directions, TakeTf32) {
  Conv conv = Layer{.c = 24, .k = 36, .h = 7, .w = 9, .stride = 2}.conv(f32);
  conv.tf32 = true;
  ConvBackwardData data = backward_data(conv);
  ConvBackwardWeight weight = backward_weight(conv);
  data.tf32 = weight.tf32 = true;
  check({{conv, Data::random}, {data, Data::random}, {weight, Data::random}}, 2);
}

// The value lies just under one that TF32 holds. Cut off instead of rounded, it would lose a whole place.
TEST_P(Directions, Tf32Rounds) {
  constexpr float factor = 1 + 0x1p-10F - 0x1p-22F;
  std::vector<Problem> problems;
  for (const std::int64_t filter : {1, 3}) {
    Conv conv = Layer{.c = 32, .k = 32, .h = 4, .w = 4, .filter = filter}.conv(f32);
    conv.epilogue = {};
    ConvBackwardData data = backward_data(conv);
    ConvBackwardWeight weight = backward_weight(conv);
    conv.tf32 = data.tf32 = weight.tf32 = true;
    problems.insert(problems.end(), {conv, data, weight});
    if (low_effort()) break;
  }
  for (const auto layout : {row_major, column_major})
    problems.emplace_back(Gemm{.a = layout(f32, {64, 32}), .b = layout(f32, {32, 64}), .tf32 = true});
  only_native();
  const std::vector<std::vector<Plan>> plans = sample(problems, 1);
  for (std::size_t index = 0; index < problems.size(); ++index) {
    Case given(problems[index], Data::integers);
    for (const Operand& operand : given.problem.operands().first(2)) given.fill(operand.name, factor);
    for (const Plan& plan : plans[index]) {
      const auto bytes = Stage(subject(), given.problem, given.inputs, 0).run(plan);
      const float largest = std::ranges::max(formats::gather(given.output().tensor, bytes).values);
      const double terms = largest / factor / factor;
      EXPECT_NEAR(terms / std::round(terms), 1, 1e-4) << describe(plan);
    }
  }
}

// <conv(x, w), dy> = <x, dx> = <w, dw>, exactly, since the values are small integers and the outputs f32.
TEST_P(Directions, AreAdjointToEachOther) {
  const auto run = [&](const Problem& problem, const HostData& inputs, const char* output) {
    const Plan plan = subject().plan(problem, {.select = Select::heuristic});
    return formats::gather(problem.tensor(output), Stage(subject(), problem, inputs, 0).run(plan)).values;
  };
  const auto inner = [](const std::vector<float>& first, const std::vector<float>& second) {
    return std::inner_product(first.begin(), first.end(), second.begin(), 0.0);
  };
  int nonzero = 0;
  std::vector<Conv> convs = small_random_convs(low_effort() ? 6 : 50);
  detail::for_each_index(convs.size(), [&](std::size_t index) {
    Conv& conv = convs[index];
    conv.epilogue = {};
    for (Tensor* tensor : {&conv.x, &conv.w, &*conv.y}) *tensor = channels_last(f32, tensor->shape);
    for (const Problem& problem : std::vector<Problem>{conv, backward_data(conv), backward_weight(conv)}) {
      subject().compile(problem, {.select = Select::heuristic});
    }
  });
  for (const Conv& conv : convs) {
    const Case forward(conv, Data::integers);
    const Case data(backward_data(conv), Data::integers);
    const auto& [x, w, dy] = std::tie(forward.inputs.at("x"), forward.inputs.at("w"), data.inputs.at("dy"));
    const double product = inner(run(conv, forward.inputs, "y"), data.values("dy"));
    EXPECT_EQ(inner(run(data.problem, {{"dy", dy}, {"w", w}}, "dx"), forward.values("x")), product)
        << forward.problem.key();
    EXPECT_EQ(inner(run(backward_weight(conv), {{"dy", dy}, {"x", x}}, "dw"), forward.values("w")), product)
        << forward.problem.key();
    nonzero += product != 0 ? 1 : 0;
  }
  EXPECT_GT(nonzero, convs.size() / 2);
}

TEST_P(Directions, WhatNoTermReachesIsZero) {
  std::vector<Case> cases;
  for (const std::int64_t groups : {1, 16, 64}) {
    const Conv empty = Layer{.n = 0, .groups = groups}.conv();
    cases.emplace_back(backward_weight(empty), Data::integers).expect(0);
    cases.emplace_back(backward_data(empty), Data::integers);
    cases.emplace_back(backward_data(Layer{.k = 0, .groups = groups}.conv()), Data::integers).expect(0);

    const Conv sparse = Layer{.n = 1, .h = 2, .w = 3, .filter = 1, .stride = 2, .groups = groups}.conv();
    Case& added = cases.emplace_back(backward_data(sparse), Data::integers).fill("dy", 1).fill("w", 1).expect(0);
    for (std::size_t at = 0; at < added.expected->size(); at += 6) {
      (*added.expected)[at] = (*added.expected)[at + 2] = 64.0F / static_cast<float>(groups);
    }
  }
  check(cases, 1);
}

TEST_P(Directions, SumsStayInF32) {
  std::vector<Case> cases;
  for (const std::int64_t groups : {1, 8}) {
    const Problem many =
        backward_weight(Layer{.n = 4, .c = 8, .k = 8, .h = 32, .w = 32, .filter = 1, .groups = groups}.conv());
    cases.emplace_back(many, Data::integers).fill("dy", 1).fill("x", 1).expect(4096);
    cases.emplace_back(many, Data::integers).fill("dy", 16).fill("x", 1).expect(INFINITY);
  }
  const Layer deep{.n = 1, .c = 8, .k = 4096, .h = 2, .w = 4, .filter = 1};
  cases.emplace_back(backward_data(deep.conv()), Data::integers).fill("dy", 1).fill("w", 1).expect(4096);
  check(cases);
}

STROP_TEST_ON_EACH_DEVICE(Directions);

TEST(DirectionProblems, NameTheirOwnTensorsInErrors) {
  const Conv conv = Layer{.c = 6, .k = 4, .groups = 2}.conv();
  ConvBackwardData data = backward_data(conv);
  data.dy = nhwc(f16, {2, 4, 5, 5});
  EXPECT_ERROR(Problem(data), invalid_argument, "conv_backward_data: dy has shape [2, 4, 5, 5]", "gives [2, 4, 5, 6]");
  ConvBackwardWeight weight = backward_weight(conv);
  weight.dw = nhwc(f16, {4, 2, 3, 3});
  EXPECT_ERROR(Problem(weight), invalid_argument, "conv_backward_weight: x has 6 channels, but dw expects 4");

  ConvTranspose up{.x = nchw(f32, {1, 4, 3}),
                   .w = nchw(f32, {4, 5, 3}),
                   .stride = {2},
                   .padding = {1},
                   .output_padding = {1},
                   .groups = 2};
  EXPECT_EQ(up.output().shape, (Dims{1, 10, 6}));
  EXPECT_EQ(Problem(up).flops(), 2 * 4 * 3 * 5 * 3);
  up.padding = {5};
  EXPECT_ERROR(up.output(), invalid_argument, "has 8 pixels, too few to cut 5 + 5");
  up.stride = {std::int64_t{1} << 60};
  EXPECT_ERROR(up.output(), invalid_argument, "overflows");
  up.w = nchw(f32, {6, 5, 3});
  EXPECT_ERROR(up.output(), invalid_argument, "conv_transpose: x has 4 channels, but w expects 6");
}

}  // namespace
}  // namespace strop::test
