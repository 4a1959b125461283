// What a graph adds to a product: a gate, a scale or a norm on its input, and statistics for the next norm.
#include <cmath>
#include <cstring>

#include "kernels/layers.hpp"
#include "kernels/shapes.hpp"
#include "operations/list.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

Problem extended(const auto& typed, std::vector<Operand> operands, std::vector<Attribute> attributes = {}) {
  detail::Description description = detail::Description::of(detail::Front(typed));
  std::ranges::move(operands, std::back_inserter(description.operands));
  std::ranges::move(attributes, std::back_inserter(description.attributes));
  return detail::make_problem(description);
}

Problem gated_gemm(DType dtype, std::int64_t m, std::int64_t outputs, std::int64_t k, Activation activation = silu) {
  return extended(Gemm{.a = {dtype, {m, k}},
                       .b = constant(column_major(dtype, {k, 2 * outputs})),
                       .epilogue = {.bias = true, .activation = activation}},
                  {}, {{"gated", {1}}});
}

Conv small_conv(DType dtype, Dims image, std::int64_t filters, std::int64_t taps) {
  return {.x = channels_last(dtype, image),
          .w = constant(channels_last(dtype, {filters, image[1], taps, taps})),
          .padding = {taps / 2},
          .epilogue = {.bias = true}};
}

Problem scaled_conv(DType dtype, const Dims& image, std::int64_t filters) {
  return extended(small_conv(dtype, image, filters, 1), {{"x_scale", {dtype, {image[0], image[1]}}}});
}

Operand statistics(const Dims& image, std::int64_t cell) {
  return {"statistics", {f32, {image[0], image[2] * image[3] / 16, image[1] / cell, 2}}};
}

TEST(FusedProblems, BadInputIsRefusedByName) {
  const Gemm odd{.a = {f32, {4, 8}}, .b = {f32, {8, 3}}};
  EXPECT_ERROR(extended(odd, {}, {{"gated", {1}}}), invalid_argument, "an even number of columns");
  const Conv conv = small_conv(f16, {2, 8, 4, 4}, 8, 1);
  EXPECT_ERROR(extended(conv, {{"x_scale", {f32, {2, 8}}}}), invalid_argument, "x_scale has type f32, but x has f16");
  EXPECT_ERROR(extended(conv, {statistics({2, 8, 4, 8}, 1)}), invalid_argument, "a pair for every 16 pixels");
  EXPECT_ERROR(extended(GroupNorm{.x = conv.x, .groups = 4}, {statistics({2, 8, 4, 4}, 4)}), invalid_argument,
               "channels of a group");
}

class Fusions : public Layers {
 protected:
  void check_all(const std::vector<Problem>& problems, int more) {
    for (const std::vector<Plan>& plans : sample(problems, more)) {
      EXPECT_FALSE(plans.empty());
      for (const Plan& plan : plans) EXPECT_EQ(subject().verify(plan).reason, "") << describe(plan);
    }
  }

  static DType scaled_type() { return GetParam() == "cpu" ? f32 : f16; }
  static bool is_served(const Problem& problem) { return !subject().explain(problem).ranking.empty(); }
};

TEST_P(Fusions, AGatedProductMatchesTheReference) {
  std::vector problems{gated_gemm(f16, 70, 40, 72), gated_gemm(bf16, 3, 24, 520, gelu),
                       gated_gemm(f32, 37, 3, 20, leaky_relu)};
  if (!low_effort()) {
    problems.insert(problems.end(), {gated_gemm(bf16, 300, 264, 1024), gated_gemm(f16, 16, 1000, 4096, relu),
                                     gated_gemm(f16, 33, 13, 64), gated_gemm(f32, 1, 1, 1), gated_gemm(f16, 4, 8, 0),
                                     gated_gemm(f16, 0, 8, 8)});
    Gemm batched{.a = {f32, {3, 40, 64}}, .b = {f32, {3, 64, 96}}, .epilogue = {.activation = sigmoid}, .tf32 = true};
    problems.push_back(extended(batched, {}, {{"gated", {1}}}));
    batched.d = Tensor{bf16, {3, 40, 48}, {1, 3, 120}};
    problems.push_back(extended(batched, {}, {{"gated", {1}}}));
  }
  check_all(problems, 6);
}

TEST_P(Fusions, AGateMultipliesItsNeighbour) {
  const Problem problem =
      extended(Gemm{.a = {f32, {1, 1}}, .b = {f32, {1, 4}}, .epilogue = {.activation = relu}}, {}, {{"gated", {1}}});
  const auto bytes = [](const std::vector<float>& values) {
    const auto all = std::as_bytes(std::span(values));
    return std::vector(all.begin(), all.end());
  };
  HostData data{{"a", bytes({2})}, {"b", bytes({3, -5, -1, 7})}, {"d", {}}};
  EXPECT_EQ(subject().verify(subject().plan(problem), &data).reason, "");
  EXPECT_EQ(data["d"], bytes({-60, 0}));
  expect_caught(gated_gemm(f16, 70, 40, 72, gelu), gated_gemm(f16, 70, 40, 72, silu));
}

TEST_P(Fusions, AScaledInputMatchesTheReference) {
  if (device().target().platform == "hip") GTEST_SKIP() << "no family of this device scales its input";
  std::vector problems{scaled_conv(scaled_type(), {3, 40, 7, 5}, 24)};
  if (!low_effort()) {
    problems.push_back(scaled_conv(GetParam() == "cpu" ? f32 : bf16, {5, 672, 7, 7}, 160));
    problems.push_back(scaled_conv(scaled_type(), {1, 18, 30, 30}, 7));
  }
  check_all(problems, 8);
  const Conv conv = small_conv(scaled_type(), {3, 40, 7, 5}, 24, 1);
  expect_caught(problems[0], extended(conv, {{"x_scale", {scaled_type(), {1, 40}}}}));
}

TEST_P(Fusions, ANormalisedInputMatchesTheReference) {
  if (device().target().platform != "cuda") GTEST_SKIP() << "no family of this device normalises its input";
  const auto normalised = [](const Conv& conv, const char* activation) {
    return extended(conv, {{"x_affine", {f32, {conv.x.shape[0], conv.x.shape[1], 2}}}},
                    {{"x_activation", {}, activation}});
  };
  const Conv conv = small_conv(bf16, {3, 24, 6, 20}, 16, 3);
  std::vector problems{normalised(conv, "silu")};
  if (!low_effort()) {
    Conv strided = small_conv(f16, {2, 128, 21, 70}, 3, 3);
    strided.stride = {2};
    const Conv volume{.x = channels_last(f16, {2, 32, 5, 9, 10}),
                      .w = channels_last(f16, {32, 16, 3, 3, 3}),
                      .padding = {1},
                      .groups = 2};
    problems.insert(problems.end(), {normalised(strided, "none"), normalised(volume, "relu"),
                                     normalised(small_conv(f16, {2, 128, 9, 80}, 128, 3), "gelu")});
  }
  check_all(problems, 6);
  expect_caught(problems[0], normalised(conv, "gelu"));
}

TEST_P(Fusions, AGroupNormsFactorsMatchTheReference) {
  const auto affine = [](const GroupNorm& norm, std::vector<Operand> more) {
    detail::Description description = detail::Description::of(detail::Front(norm));
    std::ranges::move(more, std::back_inserter(description.operands));
    description.attributes.push_back({"affine", {1}});
    return detail::make_problem(description);
  };
  const Dims image{2, 40, 40, 40};
  const std::vector problems{
      affine({.x = channels_last(f16, {3, 32, 8, 6}), .groups = 8}, {{"weight", {f32, {32}}}, {"bias", {f16, {32}}}}),
      affine({.x = channels_last(bf16, image), .groups = 4}, {statistics(image, 2)})};
  if (!is_served(problems[0])) GTEST_SKIP() << "no family of this device leaves a norm to a convolution";
  check_all(problems, 4);
}

TEST_P(Fusions, AConvolutionsStatisticsMatchTheReference) {
  std::vector<Problem> problems;
  for (const auto& [dtype, filters, cell] :
       {std::tuple{bf16, 128, 4}, {f16, 40, 1}, {f16, 320, 2}, {bf16, 72, 8}, {f32, 48, 4}}) {
    Conv conv = small_conv(dtype, {3, 32, 12, 20}, filters, 3);
    conv.tf32 = true;
    if (cell == 8) conv.y = conv.output(), conv.x = nchw(dtype, conv.x.shape);
    if (cell == 2) conv.epilogue.residual = true;
    problems.push_back(extended(conv, {statistics({3, filters, 12, 20}, cell)}));
  }
  // Only these have whole runs in their rows, as the streaming families need.
  std::vector<Problem> streamed;
  for (const auto& [filters, cell] : {std::pair{32, 4}, {24, 1}, {64, 8}})
    streamed.push_back(extended(small_conv(f16, {2, 16, 5, 80}, filters, 3), {statistics({2, filters, 5, 80}, cell)}));
  if (!is_served(streamed[0])) GTEST_SKIP() << "no family of this device gathers statistics";
  check_all(streamed, 4);
  if (!is_served(problems[0])) return;
  check_all(problems, 6);
  const Conv wide = small_conv(bf16, {3, 32, 12, 20}, 128, 3);
  expect_caught(problems[0], extended(wide, {statistics({3, 128, 12, 20}, 8)}));
}

TEST_P(Fusions, AGroupNormUsesTheStatisticsThatItIsGiven) {
  const auto norm = [](DType dtype, const Dims& image, std::int64_t groups, std::int64_t cell) {
    return extended(GroupNorm{.x = channels_last(dtype, image), .groups = groups}, {statistics(image, cell)});
  };
  std::vector problems{norm(f16, {2, 32, 8, 6}, 8, 4), norm(bf16, {1, 40, 40, 40}, 4, 2)};
  if (!is_served(problems[0])) GTEST_SKIP() << "no family of this device takes statistics";
  if (!low_effort())
    problems.insert(problems.end(), {norm(f32, {3, 16, 64, 64}, 16, 1), norm(f16, {1, 256, 128, 128}, 2, 8)});
  check_all(problems, 4);
}

STROP_TEST_ON_EACH_DEVICE(Fusions);

}  // namespace
}  // namespace strop::test
