#include <cmath>

#include "kernels/layers.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

TEST(ReduceProblems, PutTheReducedAxesLast) {
  const Reduce mean{channels_last(f16, {2, 8, 3, 5}), Reduction::mean, {-1, 2}, true};
  EXPECT_EQ(mean.output().shape, (Dims{2, 8, 1, 1}));
  EXPECT_EQ(Problem(mean).key(), "reduce x=f16[2,8,15|120,1,8]@16 y=f16[2,8|8,1]@16 function=mean axes=2");
  EXPECT_EQ((Reduce{{f32, {2, 3}}}.output().shape), Dims{});
  EXPECT_EQ((Argmax{{f16, {2, 3}}, 0}.output()), row_major(DType::i64, {3}));
  expect_row("reduce m=4 n=6 function=norm axes=1", Reduce{{f32, {4, 6}}, Reduction::norm, {1}});
  expect_row("argmax m=4 n=6 dtype=bf16", Argmax{{bf16, {4, 6}}});
}

TEST(ReduceProblems, BadInputIsRefusedByName) {
  const Tensor x{f32, {4, 6}};
  EXPECT_ERROR(Problem(Reduce{x, Reduction::sum, {2}}), invalid_argument,
               "reduce: x has shape [4, 6], so it has no axis 2");
  EXPECT_ERROR(Problem(Reduce{x, Reduction::sum, {1, -1}}), invalid_argument, "names an axis twice");
  EXPECT_ERROR(Problem(Reduce{x, static_cast<Reduction>(9)}), invalid_argument,
               "must be one of sum, mean, min, max, norm");
  EXPECT_ERROR(Problem(Reduce{{f32, {4, 0}}, Reduction::max, {1}}), invalid_argument, "no value to choose");
  EXPECT_ERROR(Problem(Argmax{.x = x, .y = Tensor{DType::i32, {4}}}), invalid_argument,
               "y has type i32, but must be i64");
}

class Reductions : public Layers {};

Problem random_reduction(Dice& dice) {
  Dims shape(dice.between(1, 4));
  for (std::int64_t& size : shape) size = dice.pick({1, 2, 3, 8});
  shape[dice.between(0, std::ssize(shape) - 1)] = dice.pick({5, 64, 300, 2400});
  const DType dtype = dice.pick({f32, f16, bf16});
  const Tensor x = dice.one_in(2) ? row_major(dtype, shape) : any_view(dice, dtype, shape);
  if (dice.one_in(4)) return Argmax{x, dice.between(0, std::ssize(shape) - 1), dice.one_in(2)};
  Reduce reduce{x, static_cast<Reduction>(dice.between(0, 4)), {}, dice.one_in(2)};
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (dice.one_in(2)) reduce.axes.push_back(axis);
  }
  if (dice.one_in(3)) reduce.y = any_view(dice, dtype, reduce.output().shape);
  return reduce;
}

TEST_P(Reductions, MatchTheReferenceOnAnyView) {
  match_reference({Reduce{{f32, {3, 0}}, Reduction::sum, {1}}, Reduce{{f32, {0, 3}}, Reduction::max, {1}},
                   Reduce{{f32, {}}}, Reduce{{f16, {3000, 24}}, Reduction::mean, {0}}, Argmax{{bf16, {2, 30'000}}}},
                  random_reduction);
}

TEST_P(Reductions, GiveKnownValuesAndKeepANaN) {
  const Values rows{{"x", {3, -4, 3, 1, NAN, NAN, -INFINITY, -INFINITY, -INFINITY}}};
  const Tensor x{f32, {3, 3}};
  expect_values(Reduce{x, Reduction::sum, {1}}, rows, {2, NAN, -INFINITY}, 0);
  expect_values(Reduce{x, Reduction::mean, {1}}, rows, {2.0F / 3, NAN, -INFINITY}, 1e-6);
  expect_values(Reduce{x, Reduction::min, {1}}, rows, {-4, NAN, -INFINITY}, 0);
  expect_values(Reduce{x, Reduction::max, {0}}, rows, {3, NAN, NAN}, 0);
  expect_values(Reduce{x, Reduction::norm, {1}}, rows, {std::sqrt(34.0F), NAN, INFINITY}, 1e-6);
  expect_values(Argmax{x}, rows, {0, 1, 0}, 0);
}

TEST_P(Reductions, DoNotDriftOverLongSums) {
  const std::int64_t size = low_effort() ? 1 << 15 : 1 << 22;
  const Values tenths{{"x", std::vector(size, 0.1F)}};
  expect_values(Reduce{{f32, {size}}}, tenths, {0.1F * static_cast<float>(size)}, 1e-6);
  expect_values(Reduce{{f32, {size / 4, 4}}, Reduction::sum, {0}}, tenths,
                std::vector(4, 0.025F * static_cast<float>(size)), 1e-6);
}

TEST_P(Reductions, TheCheckCatchesAMissingTerm) {
  const Tensor x{f32, {512, 64}};
  const Tensor shorter{f32, {512, 63}, {64, 1}};
  for (const Reduction function : {Reduction::sum, Reduction::max, Reduction::norm})
    expect_caught(Reduce{x, function, {1}}, Reduce{shorter, function, {1}});
  expect_caught(Argmax{x}, Argmax{shorter});
}

STROP_TEST_ON_EACH_DEVICE(Reductions);

}  // namespace
}  // namespace strop::test
