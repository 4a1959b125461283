#include <cmath>

#include "kernels/layers.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

TEST(ResampleProblems, InferTheirOutputsAndHaveRows) {
  const Pool pool{.x = channels_last(f16, {2, 8, 12, 10}), .window = {3}, .stride = {2}, .padding = {1}};
  EXPECT_EQ(pool.output(), channels_last(f16, {2, 8, 6, 5}));
  expect_row("pool dtype=f16 n=2 c=8 h=12 w=10 window=3 stride=2 pad=1", pool);
  expect_row("pool layout=ncw c=3 w=9 function=average size=4",
             Pool{.x = {f32, {1, 3, 9}}, .function = Pooling::average, .size = {4}});
  expect_row("resize layout=nchw c=3 h=4 w=5 size=8x7 mode=linear align_corners=1",
             Resize{{f32, {1, 3, 4, 5}}, {8, 7}, Interpolation::linear, true});
  // The window that would start in the padding is left out.
  EXPECT_EQ((Pool{.x = {f32, {1, 1, 5}}, .window = {2}, .padding = {1}, .ceil_mode = true}.output().shape[2]), 3);
}

TEST(ResampleProblems, BadInputIsRefusedByName) {
  const Tensor x{f32, {1, 2, 4, 6}};
  EXPECT_ERROR(Problem(Pool{x}), invalid_argument, "pool: it needs a window, or the size of its output");
  EXPECT_ERROR(Problem(Pool{.x = x, .window = {5}}), invalid_argument,
               "in spatial dimension 0 the window reaches over 5");
  EXPECT_ERROR(Problem(Pool{.x = x, .window = {2}, .padding = {2}}), invalid_argument, "must exceed the padding");
  EXPECT_ERROR(Problem(Pool{.x = x, .window = {2, 2, 2}}), invalid_argument, "window has 3 values, but x has 2");
  EXPECT_ERROR(Problem(Pool{.x = x, .window = {2}, .size = {1}}), invalid_argument, "window is given, but with a size");
  EXPECT_ERROR(Problem(Resize{x, {0}}), invalid_argument, "resize: size is [0, 0]");
  EXPECT_ERROR(Problem(Resize{x, {2}, Interpolation::nearest, true}), invalid_argument, "align_corners is set");
  EXPECT_ERROR(Problem(Resize{{f32, {2, 4}}, {2}}), invalid_argument, "x has shape [2, 4]");
}

class Resampling : public Layers {};

Problem random_resampling(Dice& dice) {
  const std::int64_t rank = dice.between(1, 3);
  const auto each = [&](std::int64_t least, std::int64_t most) {
    Dims values(rank);
    for (std::int64_t& value : values) value = dice.between(least, most);
    return values;
  };
  const std::int64_t longest = rank == 1 ? 400 : rank == 2 ? 20 : 9;
  Dims shape = each(1, longest);
  shape.insert(shape.begin(), {dice.between(1, 2), dice.pick({1, 3, 8, 20, 72})});
  const DType dtype = dice.pick({f32, f16, bf16});
  const Tensor x =
      dice.one_in(3) ? any_view(dice, dtype, shape) : (dice.one_in(3) ? row_major : channels_last)(dtype, shape);
  const auto finished = [&](auto layer) -> Problem {
    if (dice.one_in(4)) layer.y = any_view(dice, dtype, layer.output().shape);
    return layer;
  };
  if (dice.one_in(3)) {
    const auto mode = static_cast<Interpolation>(dice.between(0, 2));
    return finished(Resize{x, each(1, longest), mode, mode == Interpolation::linear && dice.one_in(2)});
  }
  Pool pool{x, dice.pick({Pooling::max, Pooling::average})};
  if (dice.one_in(3)) return pool.size = each(1, dice.pick({1, 3, 12})), finished(pool);
  pool.window = each(1, 4), pool.stride = each(1, 3), pool.dilation = each(1, 2);
  for (std::int64_t dim = 0; dim < rank; ++dim) {
    if ((pool.window[dim] - 1) * pool.dilation[dim] >= shape[dim + 2]) pool.window[dim] = 1;
    pool.padding.push_back(dice.between(0, pool.window[dim] - 1));
    pool.padding_after.push_back(dice.between(0, pool.window[dim] - 1));
  }
  pool.ceil_mode = dice.one_in(2), pool.count_padding = dice.one_in(2);
  return finished(pool);
}

TEST_P(Resampling, MatchesTheReferenceOnAnyView) {
  match_reference({Pool{.x = {f32, {0, 3, 4}}, .window = {2}}, Resize{{f32, {2, 0, 4}}, {2}},
                   Pool{.x = channels_last(f16, {2, 16, 9, 9}), .function = Pooling::average, .size = {1}},
                   Resize{{f16, {1, 1, 40'001}}, {39'999}, Interpolation::linear}},
                  random_resampling);
}

TEST_P(Resampling, AMaximumKeepsANaNAndNeverTakesThePadding) {
  expect_values(Pool{.x = {f32, {1, 1, 6}}, .window = {2}, .padding = {1}}, {{"x", {-3, NAN, 1, -2, -7, -5}}},
                {-3, NAN, -2, -5}, 0);
  // Both taps miss the image.
  expect_values(Pool{.x = {f32, {1, 1, 1}}, .window = {2}, .padding = {1}, .dilation = {2}}, {{"x", {4}}}, {-INFINITY},
                0);
}

TEST_P(Resampling, AnAverageCountsThePaddingOnlyIfAskedAndNothingBeyondIt) {
  Pool pool{.x = {f32, {1, 1, 6}},
            .function = Pooling::average,
            .window = {3},
            .stride = {2},
            .padding = {1},
            .ceil_mode = true};
  const Values line{{"x", {3, 6, 9, 12, 15, 18}}};
  expect_values(pool, line, {4.5F, 9, 15, 18}, 1e-6);
  pool.count_padding = true;
  expect_values(pool, line, {3, 9, 15, 9}, 1e-6);
  expect_values(Pool{.x = {f32, {1, 1, 8192}}, .function = Pooling::average, .size = {2}},
                {{"x", std::vector(8192, 0.1F)}}, {0.1F, 0.1F}, 1e-7);
}

TEST_P(Resampling, ResizingReadsOnlyThePixelsThatCount) {
  const Tensor x{f32, {1, 1, 3}};
  const Values line{{"x", {0, 4, INFINITY}}};
  expect_values(Resize{x, {4}}, line, {0, 0, 4, INFINITY}, 0);
  expect_values(Resize{x, {4}, Interpolation::nearest_exact}, line, {0, 4, 4, INFINITY}, 0);
  expect_values(Resize{x, {6}, Interpolation::linear}, line, {0, 1, 3, INFINITY, INFINITY, INFINITY}, 1e-6);
  expect_values(Resize{x, {5}, Interpolation::linear, true}, line, {0, 2, 4, INFINITY, INFINITY}, 1e-6);
}

TEST_P(Resampling, TheCheckCatchesAnotherConvention) {
  const Tensor x{f32, {1, 2, 50}};
  expect_caught(Resize{x, {51}, Interpolation::linear}, Resize{x, {51}, Interpolation::linear, true});
  const Pool pool{.x = x, .function = Pooling::average, .window = {3}, .padding = {1}};
  Pool counting = pool;
  counting.count_padding = true;
  expect_caught(pool, counting);
}

STROP_TEST_ON_EACH_DEVICE(Resampling);

}  // namespace
}  // namespace strop::test
