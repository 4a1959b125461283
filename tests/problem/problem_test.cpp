// Tensors, and the validation, keys and costs of convolutions and GEMMs.
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "strop/strop.hpp"
#include "support/dice.hpp"
#include "support/environment.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();

template <class Operation>
using Change = std::function<void(Operation&)>;

Problem conv_with(const Change<Conv>& change) {
  Conv conv{.x = nhwc(f32, {2, 4, 8, 8}), .w = nhwc(f32, {6, 4, 3, 3})};
  change(conv);
  return conv;
}

Problem gemm_with(const Change<Gemm>& change) {
  Gemm gemm{.a = row_major(f32, {3, 4}), .b = row_major(f32, {4, 5})};
  change(gemm);
  return gemm;
}

// Each runs statements on a valid operation named `it`, and gives the problem.
#define CONV(...) conv_with([&]([[maybe_unused]] Conv& it) { __VA_ARGS__; })
#define GEMM(...) gemm_with([&]([[maybe_unused]] Gemm& it) { __VA_ARGS__; })

void expect_distinct(const std::vector<Problem>& problems) {
  std::set<std::string> keys;
  for (const Problem& problem : problems) {
    EXPECT_TRUE(keys.insert(problem.key()).second) << problem.key();
    EXPECT_EQ(std::ranges::count(problems, problem), 1) << problem.key();
  }
}

TEST(Tensor, LayoutsGiveTheirStrides) {
  EXPECT_EQ(nchw(f16, {2, 3, 4, 5}).strides, (Dims{60, 20, 5, 1}));
  EXPECT_EQ(nhwc(f16, {2, 3, 4, 5}).strides, (Dims{60, 1, 15, 3}));
  EXPECT_EQ(channels_last(f16, {2, 3, 4}).strides, (Dims{12, 1, 3}));
  EXPECT_EQ(column_major(f16, {2, 3, 4}).strides, (Dims{12, 1, 3}));
  EXPECT_EQ(row_major(f16, {}).strides, Dims{});
}

TEST(Tensor, AFootprintCoversEveryElement) {
  EXPECT_EQ(footprint({f16, {3, 4}}).bytes(), 24);
  EXPECT_EQ(footprint({f32, {}}).bytes(), 4);
  EXPECT_EQ(footprint({f32, {0, 4}, {4, 1}}).bytes(), 0);
  const Footprint reversed = footprint({f32, {3, 4, 9}, {-10, 1, 0}});
  EXPECT_EQ(reversed.begin, -80);
  EXPECT_EQ(reversed.end, 16);
}

TEST(Tensor, SizesThatCannotBeCountedAreRefused) {
  EXPECT_ERROR(row_major(f32, {1LL << 40, 1LL << 40}), invalid_argument, "64 bits");
  EXPECT_ERROR(element_count({f32, {-2, -3}}), invalid_argument, "negative");
  EXPECT_ERROR(footprint({f32, {largest}}), invalid_argument, "overflows");
  EXPECT_ERROR(footprint({f32, {3, 3}, {lowest, largest}}), invalid_argument, "overflows");
  EXPECT_ERROR(footprint({f32, {3, 3}, {1}}), invalid_argument, "2 dimensions but 1 strides");
}

TEST(Tensor, AlignmentIsCappedAtSixteenBytes) {
  alignas(64) std::array<char, 64> bytes{};
  EXPECT_EQ(alignment_of(bytes.data()), 16);
  EXPECT_EQ(alignment_of(&bytes[2]), 2);
  EXPECT_EQ(alignment_of(&bytes[24]), 8);
}

TEST(Conv, InfersItsOutput) {
  const Conv stem{.x = nhwc(f16, {32, 3, 224, 224}), .w = nhwc(f16, {64, 3, 7, 7}), .stride = {2}, .padding = {3}};
  EXPECT_EQ(stem.output(), nhwc(f16, {32, 64, 112, 112}));
  const Conv line{.x = nchw(f32, {1, 2, 10}), .w = nchw(f32, {4, 2, 3}), .padding_after = {2}, .dilation = {2}};
  EXPECT_EQ(line.output(), nchw(f32, {1, 4, 8}));
  EXPECT_EQ((Conv{.x = nhwc(f32, {1, 1, 5, 5}), .w = nhwc(f32, {4, 1, 1, 1})}.output()), nhwc(f32, {1, 4, 5, 5}));
  EXPECT_EQ((Conv{.x = nchw(f32, {1, 1, 5, 5}), .w = nchw(f32, {4, 1, 1, 1})}.output()), nchw(f32, {1, 4, 5, 5}));
}

TEST(Conv, TheStrideOfASingleColumnDoesNotChooseTheOutputLayout) {
  for (const auto layout : {nhwc, nchw}) {
    const auto key_with = [&](std::int64_t stride) {
      return CONV(it.x = layout(f32, {2, 4, 8, 1}), it.x.strides[3] = stride, it.padding = {1}).key();
    };
    for (const std::int64_t stride : Dims{0, 1, 1000, lowest}) EXPECT_EQ(key_with(stride), key_with(4)) << stride;
  }
}

TEST(Conv, NamesTheValueAndTheRule) {
  EXPECT_ERROR(CONV(it.x = nhwc(f32, {2, 6, 8, 8}), it.w = nhwc(f32, {6, 2, 3, 3}), it.groups = 2), invalid_argument,
               "conv: x has 6 channels, but w expects 4 (2 groups of 2)");
  EXPECT_ERROR(CONV(it.groups = 0), invalid_argument, "groups is 0");
  EXPECT_ERROR(CONV(it.groups = 3), invalid_argument, "4 channels", "3 groups");
  EXPECT_ERROR(CONV(it.groups = 4), invalid_argument, "6 filters", "4 groups");
  EXPECT_ERROR(CONV(it.stride = {1, 0}), invalid_argument, "stride is 0");
  EXPECT_ERROR(CONV(it.stride = {1, 1, 1}), invalid_argument, "stride has 3 values", "2 spatial");
  EXPECT_ERROR(CONV(it.padding = {-1}), invalid_argument, "padding is -1");
  EXPECT_ERROR(CONV(it.dilation = {0}), invalid_argument, "dilation is 0");
  EXPECT_ERROR(CONV(it.dilation = {1, 4}), invalid_argument, "dimension 1", "reaches over 9", "input has 8");
  EXPECT_ERROR(CONV(it.x = nhwc(f32, {2, 4})), invalid_argument, "x has shape [2, 4]", "spatial");
  EXPECT_ERROR(CONV(it.w = nhwc(f32, {6, 4, 3})), invalid_argument, "x has 4 dimensions, but w has 3");
  EXPECT_ERROR(CONV(it.w = nhwc(f32, {6, 4, 0, 3})), invalid_argument, "at least one tap");
  EXPECT_ERROR(CONV(it.y = nhwc(f32, {2, 6, 8, 8})), invalid_argument, "y has shape", "give [2, 6, 6, 6]");
  EXPECT_ERROR(CONV(it.y = Tensor{f32, {2, 6, 6, 6}, {216, 1, 35, 6}}), invalid_argument, "y", "cannot overlap");
  EXPECT_ERROR(CONV(it.y = constant(it.output())), invalid_argument, "y is an output");
  EXPECT_ERROR(CONV(it.x.dtype = DType::i8), invalid_argument, "x has type i8");
  EXPECT_ERROR(CONV(it.x.shape[0] = -2), invalid_argument, "x has shape [-2", "negative");
  EXPECT_ERROR(CONV(it.x.strides = {1}), invalid_argument, "x has 4 dimensions but 1 strides");
  EXPECT_ERROR(CONV(it.w.alignment = 2), invalid_argument, "w has alignment 2", "4 bytes");
  EXPECT_ERROR(CONV(it.w.alignment = 24), invalid_argument, "w has alignment 24", "power of two");
  EXPECT_ERROR(CONV(it.epilogue.bias = row_major(f32, {5})), invalid_argument, "bias has shape [5]", "[6]");
  EXPECT_ERROR(CONV(it.epilogue.residual = it.x), invalid_argument, "residual", "does not broadcast");
  EXPECT_ERROR(CONV(it.epilogue.activation = static_cast<Activation>(77)), invalid_argument, "activation is 'unknown'");
  EXPECT_ERROR(CONV(it.epilogue = {.activation = leaky_relu, .slope = NAN}), invalid_argument, "slope is nan");
}

TEST(Conv, RefusesSizesThatOverflow) {
  EXPECT_ERROR(CONV(it.x = Tensor{f32, {1LL << 31, 4, 1LL << 31, 1LL << 31}}), invalid_argument, "x", "overflows");
  EXPECT_ERROR(CONV(it.x.strides[0] = lowest), invalid_argument, "x has strides", "overflows");
  EXPECT_ERROR(CONV(it.padding = {largest}), invalid_argument, "padding", "overflows");
  EXPECT_ERROR(CONV(it.padding = {1LL << 40}), invalid_argument, "64");
  EXPECT_ERROR(CONV(it.stride = {1LL << 59}), invalid_argument, "stride", "overflows");
}

// Databases store keys, so their form must not drift.
TEST(Conv, HasAStableKey) {
  EXPECT_EQ(CONV(it.w.constant = true, it.epilogue = {.bias = true, .activation = relu}).key(),
            "conv x=f32[2,4,8,8|256,1,32,4]@16 w=f32[6,4,3,3|36,1,12,4]@16c bias=f32[6|1]@16 "
            "y=f32[2,6,6,6|216,1,36,6]@16 stride=1,1 padding=0,0 padding_after=0,0 dilation=1,1 groups=1 "
            "activation=relu");
}

TEST(Conv, EachDifferenceGivesAnotherKey) {
  expect_distinct({CONV(),
                   CONV(it.x = nchw(f32, it.x.shape)),
                   CONV(it.w = nchw(f32, it.w.shape)),
                   CONV(it.x.dtype = f16),
                   CONV(it.x.alignment = 4),
                   CONV(it.w.constant = true),
                   CONV(it.tf32 = true),
                   CONV(it.stride = {1, 2}),
                   CONV(it.padding = {1}, it.padding_after = {0}),
                   CONV(it.padding_after = {1}),
                   CONV(it.dilation = {2}),
                   CONV(it.w = nhwc(f32, {6, 2, 3, 3}), it.groups = 2),
                   CONV(it.epilogue.scale = true),
                   CONV(it.epilogue.bias = true),
                   CONV(it.epilogue.bias = row_major(f16, {6})),
                   CONV(it.epilogue.residual = true),
                   CONV(it.epilogue.activation = relu),
                   CONV(it.epilogue.activation = relu6),
                   CONV(it.epilogue = {.residual = true, .activation = relu}),
                   CONV(it.epilogue = {.residual = true, .activation = relu, .residual_after_activation = true})});
}

TEST(Conv, WhatCannotMatterIsNotInTheKey) {
  EXPECT_EQ(CONV(it.stride = {1, 1}, it.padding = {0}, it.y = it.output(), it.x.alignment = 256), CONV());
  EXPECT_EQ(CONV(it.epilogue.residual_after_activation = true), CONV());
  EXPECT_EQ(CONV(it.x.dtype = f16, it.tf32 = true), CONV(it.x.dtype = f16));
  EXPECT_EQ(CONV(it.epilogue = {.activation = leaky_relu, .slope = 0.5}), CONV(it.epilogue.activation = leaky_relu));
}

TEST(Problem, NvidiasOverrideForbidsTf32) {
  const Tensor image = nhwc(f32, {1, 8, 8, 8});
  const Tensor filter = nhwc(f32, {8, 8, 1, 1});
  const Tensor matrix = row_major(f32, {8, 8});
  const auto keys = [&](bool tf32) {
    return std::vector{Problem(Conv{.x = image, .w = filter, .tf32 = tf32}).key(),
                       Problem(ConvTranspose{.x = image, .w = filter, .tf32 = tf32}).key(),
                       Problem(ConvBackwardData{.dy = image, .w = filter, .dx = image, .tf32 = tf32}).key(),
                       Problem(ConvBackwardWeight{.dy = image, .x = image, .dw = filter, .tf32 = tf32}).key(),
                       Problem(Gemm{.a = matrix, .b = matrix, .tf32 = tf32}).key()};
  };
  {
    const ScopedVariable allowed("NVIDIA_TF32_OVERRIDE", "1");
    EXPECT_THAT(keys(true), testing::Each(testing::HasSubstr("tf32")));
  }
  const ScopedVariable forbidden("NVIDIA_TF32_OVERRIDE", "0");
  EXPECT_EQ(keys(true), keys(false));
}

TEST(Conv, KnowsItsCosts) {
  EXPECT_EQ(CONV().flops(), 2 * (2 * 6 * 6 * 6) * (4 * 3 * 3));
  EXPECT_EQ(CONV().least_bytes(), 4 * (512 + 216 + 432));
  EXPECT_EQ(CONV(it.w = nhwc(f32, {6, 2, 3, 3}), it.groups = 2).flops(), CONV().flops() / 2);
  EXPECT_EQ(CONV(it.w = nhwc(f32, {6, 4, 1, 1}), it.stride = {2}).least_bytes(), 4 * (512 / 4 + 24 + 192));
}

TEST(Gemm, TakesShapesAsNumpyDoes) {
  const auto shape = [](Dims a, Dims b) {
    return Gemm{.a = row_major(f32, std::move(a)), .b = row_major(f32, std::move(b))}.output().shape;
  };
  EXPECT_EQ(shape({3, 4}, {4, 5}), (Dims{3, 5}));
  EXPECT_EQ(shape({4}, {4}), Dims{});
  EXPECT_EQ(shape({4}, {2, 4, 5}), (Dims{2, 5}));
  EXPECT_EQ(shape({2, 3, 4}, {4}), (Dims{2, 3}));
  EXPECT_EQ(shape({7, 1, 3, 4}, {2, 4, 5}), (Dims{7, 2, 3, 5}));
  EXPECT_EQ(shape({0, 3, 4}, {1, 4, 5}), (Dims{0, 3, 5}));
}

TEST(Gemm, NamesTheValueAndTheRule) {
  EXPECT_ERROR(GEMM(it.b = row_major(f32, {7, 5})), invalid_argument, "gemm: a has 4 columns, but b has 7 rows");
  EXPECT_ERROR(GEMM(it.a = row_major(f32, {})), invalid_argument, "at least one dimension");
  EXPECT_ERROR(GEMM(it.a = row_major(f32, {2, 3, 4}), it.b = row_major(f32, {3, 4, 5})), invalid_argument, "[2, 3, 4]",
               "do not broadcast");
  EXPECT_ERROR(GEMM(it.a = row_major(f32, Dims(17, 1))), invalid_argument, "17 dimensions", "16");
  EXPECT_ERROR(GEMM(it.c = row_major(f32, {3})), invalid_argument, "c has shape [3]", "[3, 5]");
  EXPECT_ERROR(GEMM(it.d = row_major(f32, {5, 3})), invalid_argument, "d has shape [5, 3]", "give [3, 5]");
  EXPECT_ERROR(GEMM(it.d = Tensor{f32, {3, 5}, {0, 1}}), invalid_argument, "d", "cannot overlap");
  EXPECT_ERROR(GEMM(it.epilogue.scale = true), invalid_argument, "only alpha");
  EXPECT_ERROR(GEMM(it.epilogue.residual = true), invalid_argument, "takes it as c");
  EXPECT_ERROR(GEMM(it.a = row_major(f32, {1LL << 40, 4}), it.b = row_major(f32, {4, 1LL << 40})), invalid_argument,
               "d has shape", "overflows");
}

TEST(Gemm, OnlyWhetherBetaIsZeroIsInTheKey) {
  EXPECT_EQ(GEMM(it.alpha = 2, it.beta = 3), GEMM(it.c = it.output()));
  EXPECT_EQ(GEMM(it.c = it.output(), it.beta = 0), GEMM());
  expect_distinct({GEMM(), GEMM(it.beta = 1), GEMM(it.c = row_major(f32, {5})), GEMM(it.a.strides[0] = 8),
                   GEMM(it.b = column_major(f32, {4, 5})), GEMM(it.d = row_major(f16, {3, 5})), GEMM(it.tf32 = true)});
}

TEST(Gemm, CountsABroadcastOperandOnce) {
  const Problem batched = GEMM(it.a = row_major(f32, {10, 3, 4}));
  EXPECT_EQ(batched.flops(), 2 * 10 * 3 * 4 * 5);
  EXPECT_EQ(batched.least_bytes(), 4 * (120 + 20 + 150));
  EXPECT_EQ(batched.tensor("b").strides, (Dims{0, 5, 1}));
  EXPECT_ERROR(batched.tensor("c"), invalid_argument, "no operand named c");
}

// Under UndefinedBehaviorSanitizer this also shows that no arithmetic overflows on the way.
TEST(Problem, AnyNumbersGiveAProblemOrAnError) {
  Dice dice(1);
  const auto number = [&](std::int64_t usual) {
    return dice.one_in(12) ? dice.pick<std::int64_t>({0, 1, -1, 1LL << 31, 1LL << 58, 1LL << 60, largest, lowest})
                           : usual;
  };
  const auto tensor = [&](Tensor usual) {
    for (std::int64_t& size : usual.shape) size = number(size);
    for (std::int64_t& stride : usual.strides) stride = number(stride);
    return usual;
  };
  const Device cpu = Context().device("cpu");
  int valid = 0;
  for (int round = 0; round < 3000; ++round) {
    try {
      const Problem problem = round % 2 == 0 ? CONV(it.x = tensor(it.x), it.w = tensor(it.w), it.stride = {number(1)},
                                                    it.padding = {number(1)}, it.dilation = {number(1)})
                                             : GEMM(it.a = tensor(row_major(f32, {2, 3, 4})), it.b = tensor(it.b));
      EXPECT_TRUE(std::isfinite(problem.flops() + problem.least_bytes())) << problem.key();
      EXPECT_FALSE(cpu.explain(problem).ranking.empty()) << problem.key();
      ++valid;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::invalid_argument) << error.what();
    }
  }
  EXPECT_GT(valid, 500);
  EXPECT_LT(valid, 2500);
}

}  // namespace
}  // namespace strop::test
