// The pointwise operation: its problems, and its families against their references and against known values.
#include <array>
#include <cmath>

#include "support/dice.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::test {
namespace {

TEST(PointwiseProblems, TheOutputFollowsTheLargestInput) {
  const Tensor image = nhwc(f16, {2, 8, 5, 3});
  EXPECT_EQ((Pointwise{.x = row_major(f32, {8, 1, 1}), .bias = image}.output()), image);
  EXPECT_EQ((Pointwise{.x = Tensor{f16, {4, 6}, {-2, 40}}}.output()), column_major(f16, {4, 6}));
  EXPECT_EQ((Pointwise{.x = {bf16, {4, 1}}, .scale = Tensor{f32, {3}}}.output()), row_major(bf16, {4, 3}));
  for (const Dims& shape : {Dims{2, 1, 5, 3}, {2, 8, 1, 1}, {1, 8, 1, 3}}) {
    for (const Tensor& x : {nhwc(f16, shape), nchw(f16, shape)}) EXPECT_EQ(Pointwise{.x = x}.output(), x);
  }
}

TEST(PointwiseProblems, DimensionsJoinWhereEveryOperandAllows) {
  const Tensor image = nhwc(f16, {2, 8, 5, 3});
  EXPECT_EQ(Problem(Pointwise{.x = image, .bias = image}),
            Problem(Pointwise{.x = {f16, {240}}, .bias = Tensor{f16, {240}}}));
  EXPECT_EQ(Problem(Pointwise{.x = image, .scale = Tensor{f32, {8, 1, 1}}, .activation = relu}).key(),
            "pointwise x=f16[30,8|8,1]@16 scale=f32[30,8|0,1]@16 out=f16[30,8|8,1]@16 activation=relu");
}

TEST(PointwiseProblems, BadInputIsRefusedByName) {
  const Tensor x{f32, {4, 6}};
  EXPECT_ERROR(Problem(Pointwise{.x = x, .bias = Tensor{f32, {4}}}), invalid_argument, "[4, 6] and [4]");
  EXPECT_ERROR(Problem(Pointwise{.x = x, .out = Tensor{f32, {6, 4}}}), invalid_argument, "out has shape [6, 4]");
  EXPECT_ERROR(Problem(Pointwise{.x = x, .out = Tensor{f32, {4, 6}, {0, 1}}}), invalid_argument, "cannot overlap");
  EXPECT_ERROR(Problem(Pointwise{.x = x, .scale = Tensor{DType::i8, {1}}}), invalid_argument, "scale has type i8");
  EXPECT_ERROR(Problem(Pointwise{.x = x, .variance = x, .epsilon = -1}), invalid_argument, "epsilon is -1");
  EXPECT_ERROR(Problem(Pointwise{.x = {f32, {1L << 40, 1}}, .bias = Tensor{f32, {1L << 40}}}), invalid_argument,
               "overflows");
}

class PointwiseKernels : public DeviceTest {
 protected:
  void expect_each_candidate_passes(const Problem& problem) const {
    const std::vector<Ranked> ranking = device().explain(problem).ranking;
    ASSERT_FALSE(ranking.empty());
    for (const auto& [candidate, us] : ranking) {
      const Measurement result = device().verify(device().plan(problem, {.kernel = candidate.name()}));
      EXPECT_TRUE(result.ok()) << result.kernel << " on " << problem.key() << ": " << result.reason;
    }
  }
};

/// A view in any order, with gaps, reversals and poor alignment now and then. An input may also repeat.
Tensor any_view(Dice& dice, const Dims& shape, bool input) {
  Tensor tensor{dice.pick({f32, f16, bf16}), shape, Dims(shape.size())};
  if (dice.one_in(6)) tensor.alignment = size_of(tensor.dtype);
  const std::int64_t rank = std::ssize(shape);
  const std::int64_t turn = dice.one_in(4) ? dice.between(0, rank) : 0;
  for (std::int64_t position = rank - 1, stride = 1; position >= 0; --position) {
    const std::int64_t dim = (position + turn) % rank;
    if (input && dice.one_in(4)) tensor.shape[dim] = 1;
    if (dice.one_in(12)) stride *= 2;
    tensor.strides[dim] = dice.one_in(12) ? -stride : stride;
    stride *= tensor.shape[dim];
  }
  return tensor;
}

TEST_P(PointwiseKernels, MatchTheReferenceOnAnyView) {
  Dice dice(7);
  for (int round = 0; round < (GetParam() == "cpu" ? 300 : low_effort() ? 4 : 45); ++round) {
    Dims shape(dice.between(0, 4));
    for (std::int64_t& size : shape) size = dice.pick({1, 3, 7, 8, 24});
    Pointwise problem{.x = any_view(dice, shape, true),
                      .activation = static_cast<Activation>(round % 9),
                      .slope = dice.real(),
                      .alpha = dice.pick({1.F, -2.5F}),
                      .epsilon = 1.25F};
    for (std::optional<Tensor>* operand : {&problem.scale, &problem.variance, &problem.bias}) {
      if (dice.one_in(2)) *operand = any_view(dice, shape, true);
    }
    problem.out = any_view(dice, problem.output().shape, false);
    expect_each_candidate_passes(problem);
  }
}

TEST_P(PointwiseKernels, TakeChannelsInEitherLayoutAndEmptyTensors) {
  const Tensor channels{f32, {16, 1, 1}};
  for (const Tensor& x : {nhwc(f16, {3, 16, 10, 12}), nchw(f16, {3, 16, 10, 12}), nhwc(f16, {0, 16, 10, 12})}) {
    expect_each_candidate_passes(Pointwise{.x = x, .scale = channels, .bias = channels, .activation = relu});
  }
}

TEST_P(PointwiseKernels, GiveKnownValuesInPlace) {
  const Tensor row{f32, {3}};
  const Plan plan = device().plan(
      Pointwise{.x = {f32, {2, 3}}, .scale = row, .variance = row, .bias = row, .activation = relu, .epsilon = 1});
  const auto upload = [&](const std::vector<float>& values) {
    Buffer buffer = device().allocate(values.size() * sizeof(float));
    buffer.upload(values.data(), buffer.size());
    return buffer;
  };
  const Buffer x = upload({2, 4, 8, -8, NAN, INFINITY});
  const Buffer scale = upload({3, 5, 7});
  const Buffer variance = upload({0, 3, 15});
  const Buffer bias = upload({1, -2, 3});
  PointwiseArguments arguments{x.data(), scale.data(), variance.data(), bias.data(), x.data()};
  plan.run(arguments);
  std::array<float, 6> out{};
  x.download(out.data(), sizeof out);
  EXPECT_FLOAT_EQ(out[0], 7);
  EXPECT_FLOAT_EQ(out[1], 8);
  EXPECT_FLOAT_EQ(out[2], 17);
  EXPECT_EQ(out[3], 0);
  EXPECT_TRUE(std::isnan(out[4]));
  EXPECT_EQ(out[5], INFINITY);

  arguments.bias = x.data();
  EXPECT_ERROR(plan.run(arguments), invalid_argument, "out overlaps bias");
}

TEST_P(PointwiseKernels, AreTunedAndStored) {
  const Tensor channels{f32, {16, 1, 1}};
  const Pointwise problem{.x = nhwc(f16, {3, 16, 10, 12}), .scale = channels, .bias = channels, .activation = relu};
  const Tuning tuning = device().tune(problem, {.budget = {.evaluations = 2}});
  ASSERT_EQ(tuning.measurements.size(), 2);
  EXPECT_TRUE(std::ranges::all_of(tuning.measurements, &Measurement::ok));
  const Plan plan = sandbox().context().device(GetParam()).plan(problem);
  EXPECT_EQ(plan.source(), Source::database);
  EXPECT_EQ(plan.candidate().name(), tuning.measurements.front().kernel);
}

STROP_TEST_ON_EACH_DEVICE(PointwiseKernels);

}  // namespace
}  // namespace strop::test
