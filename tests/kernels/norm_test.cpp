// The norms and softmax: their problems, their rows, and their families against the reference and known values.
#include <gmock/gmock.h>

#include <cmath>

#include "formats/workload.hpp"
#include "kernels/layers.hpp"
#include "operations/list.hpp"
#include "runtime/json.hpp"
#include "support/dice.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

TEST(RmsNormProblems, JoinTheirRows) {
  const RmsNorm norm{.x = {f16, {2, 3, 8}}, .weight = Tensor{f32, {8}}, .inverse_deviation = true};
  EXPECT_EQ(norm.output(), row_major(f16, {2, 3, 8}));
  EXPECT_EQ(Problem(norm).key(),
            "rms_norm x=f16[6,8|8,1]@16 weight=f32[8|1]@16 y=f16[6,8|8,1]@16 inverse_deviation=f32[6|1]@16");
  EXPECT_EQ(Problem(RmsNorm{.x = {f32, {2, 3, 8}, {8, 16, 1}}}).tensor("x").shape, (Dims{2, 3, 8}));
  EXPECT_EQ(Problem(RmsNorm{.x = {f32, {8}}}).tensor("x").shape, (Dims{1, 8}));
}

TEST(RmsNormProblems, BadInputIsRefusedByName) {
  const Tensor x{f32, {4, 6}};
  EXPECT_ERROR(Problem(RmsNorm{.x = {f32, {}}}), invalid_argument, "rms_norm: x has shape []");
  EXPECT_ERROR(Problem(RmsNorm{.x = {DType::i32, {4}}}), invalid_argument, "x has type i32");
  EXPECT_ERROR(Problem(RmsNorm{.x = x, .weight = Tensor{f32, {4}}}), invalid_argument, "weight has shape [4]");
  EXPECT_ERROR(Problem(RmsNorm{.x = x, .y = Tensor{f32, {6, 4}}}), invalid_argument, "y has shape [6, 4]");
  EXPECT_ERROR(Problem(RmsNorm{.x = x, .inverse_deviation = Tensor{f32, {6}}}), invalid_argument,
               "inverse_deviation has shape [6]");
  EXPECT_ERROR(Problem(RmsNorm{.x = x, .eps = -1}), invalid_argument, "eps is -1");
}

TEST(RmsNormProblems, HaveARowAndAJsonForm) {
  const auto first = [](const std::string& text) { return formats::parse_workload(text, "norms").row(0); };
  const Problem problem = RmsNorm{{bf16, {6, 8}}, Tensor{bf16, {8}}, Tensor{f32, {6, 8}}, true, 0.5F};
  const formats::Row row =
      first("op,m,n,dtype,out_dtype,weight,inverse_deviation,eps\nrms_norm,6,8,bf16,f32,1,1,0.5\n");
  EXPECT_TRUE(formats::identical(row.problem, problem));
  EXPECT_EQ(formats::row_of(problem).columns, row.columns);
  EXPECT_FALSE(formats::row_of(problem).exact);
  EXPECT_TRUE(formats::identical(first("rms_norm m=6 n=8").problem, RmsNorm{.x = {f32, {6, 8}}}));
  EXPECT_ERROR(first("rms_norm m=6 n=8 k=2"), invalid_argument, "k is '2'");

  const Problem strided = RmsNorm{.x = {f32, {2, 3, 8}, {8, 16, 1}}, .inverse_deviation = true};
  EXPECT_WORDS(formats::row_of(strided).columns, "m=6,n=8");
  EXPECT_TRUE(formats::identical(first(R"({"problems": [)" + to_json(strided).dump() + "]}").problem, strided));
}

TEST(RmsNormProblems, LeaveAUsersOwnColumnsAlone) {
  const auto table = formats::parse_workload("op,m,n,k,weight,mode\ngemm,2,3,4,0.25,7\n", "layers");
  const auto json =
      formats::parse_workload(R"({"mode": 1, "problems": [{"m": 2, "n": 3, "k": 4, "size": 9}]})", "layers");
  EXPECT_EQ(json.row(0).problem, table.row(0).problem);
  EXPECT_EQ(table.row(0).problem, Problem(Gemm{.a = {f32, {2, 4}}, .b = {f32, {4, 3}}}));
}

TEST(NormProblems, OthersHaveTheirFormsToo) {
  EXPECT_EQ(Problem(Softmax{{f32, {2, 5, 3}}, 1, true}).key(),
            "softmax x=f32[2,3,5|15,1,3]@16 y=f32[2,3,5|15,1,3]@16 log=1");
  const GroupNorm group{channels_last(f16, {2, 8, 3, 5}), 4, Tensor{f16, {8}}, Tensor{f16, {8}}, {}, 1e-5F, silu};
  EXPECT_EQ(group.output(), group.x);
  EXPECT_EQ(Problem(group).tensor("x").shape, (Dims{2, 8, 15}));
  expect_row("group_norm dtype=f16 n=2 c=8 h=3 w=5 groups=4 weight=1 epilogue=bias_silu", group);
  expect_row("softmax m=4 n=9 log=1", Softmax{.x = {f32, {4, 9}}, .log = true});
  const Tensor x{f32, {4, 6}};
  expect_row("layer_norm m=4 n=6 epilogue=bias residual=1 sum=1",
             LayerNorm{.x = x, .bias = Tensor{f32, {6}}, .residual = x, .sum = true});

  EXPECT_ERROR(Problem(Softmax{x, 2}), invalid_argument, "softmax: x has shape [4, 6], so it has no axis 2");
  EXPECT_ERROR(Problem(GroupNorm{x, 4}), invalid_argument, "x has 6 channels, which do not divide into 4 groups");
  EXPECT_ERROR(Problem(GroupNorm{x, 0}), invalid_argument, "0 groups");
  EXPECT_ERROR(Problem(GroupNorm{{f32, {4}}}), invalid_argument, "needs N, C");
  EXPECT_ERROR(Problem(LayerNorm{.x = x, .sum = true}), invalid_argument, "there is no residual");
  EXPECT_ERROR(Problem(LayerNorm{.x = x, .residual = Tensor{f32, {4}}}), invalid_argument, "residual has shape [4]");
}

class Norms : public Layers {};

Problem random_norm(Dice& dice) {
  const DType dtype = dice.pick({f32, f16, bf16});
  const std::int64_t kind = dice.between(0, 4);
  Dims shape(dice.between(0, 3));
  for (std::int64_t& size : shape) size = dice.pick({1, 2, 3, 5});
  const Dims rows = shape;
  shape.push_back(dice.pick({1, 3, 8, 40, 128, 777, 2048, 4104}));
  const std::int64_t groups = dice.pick({1, 2, 3, 16});
  if (kind > 2)
    shape = {dice.between(1, 3), groups * dice.pick({1, 2, 4, 6, 8, 24}), dice.pick({1, 7, 50}), dice.pick({1, 4, 24})};
  const bool tidy = dice.one_in(2);
  const auto whole = [&] {
    return tidy ? (kind == 4 ? channels_last : row_major)(dtype, shape) : any_view(dice, dtype, shape);
  };
  const auto finished = [&](auto norm) -> Problem {
    const Dims channels{shape[kind > 2 ? 1 : shape.size() - 1]};
    norm.eps = dice.pick({1e-6F, 0.25F});
    if (!dice.one_in(3)) norm.weight = any_view(dice, dtype, channels);
    if constexpr (requires { norm.bias; }) {
      if (!dice.one_in(3)) norm.bias = any_view(dice, dtype, channels);
    }
    if (dice.one_in(3)) norm.residual = whole();
    if (norm.residual && dice.one_in(2)) norm.sum = whole();
    return norm;
  };
  detail::Description norm = detail::Description::of(
      kind == 0
          ? finished(RmsNorm{.x = whole(),
                             .y = whole(),
                             .inverse_deviation = dice.one_in(2) ? EpilogueOperand(any_view(dice, f32, rows)) : false})
      : kind == 1 ? finished(LayerNorm{.x = whole(), .y = whole()})
      : kind == 2 ? Problem(Softmax{whole(), dice.between(-1, std::ssize(shape) - 1), dice.one_in(2), whole()})
                  : finished(GroupNorm{.x = whole(),
                                       .groups = groups,
                                       .y = whole(),
                                       .activation = dice.pick({Activation::none, silu, leaky_relu})}));
  if (dice.one_in(3)) {
    Tensor other = norm.tensor("y");
    other.strides[dice.between(0, std::ssize(other.shape) - 1)] = 0;
    norm.operands.insert(norm.operands.end(), {{"arg0", other}, {"arg1", norm.tensor("x")}});
    norm.attributes.push_back({"program", {}, "multiply($0,arg0);add($1,arg1);relu6($2)"});
  }
  return detail::make_problem(norm);
}

TEST_P(Norms, MatchTheReferenceOnAnyView) {
  match_reference(
      {RmsNorm{.x = {f16, {2, 70'000}}, .inverse_deviation = true},
       RmsNorm{.x = {f32, {3, 0}}, .inverse_deviation = true}, RmsNorm{.x = {f32, {0, 8}}}, Softmax{{f16, {3, 20'000}}},
       GroupNorm{{f32, {2, 0, 4}}}, GroupNorm{channels_last(bf16, {2, 48, 30, 30}), 12}},
      random_norm);
}

// A row of a million is summed without drift, and values around 10,000 keep their deviation of 1.
TEST_P(Norms, KeepTheVarianceOfLargeValues) {
  const std::int64_t size = low_effort() ? 16'384 : 1 << 20;
  const auto expect_units = [&](const Problem& problem, float mean, float deviation, std::int64_t period) {
    std::vector<float> x(size);
    std::vector<float> y(size);
    for (std::int64_t at = 0; at < size; ++at) y[at] = at / period % 2 == 0 ? 1 : -1, x[at] = mean + deviation * y[at];
    expect_values(problem, {{"x", x}}, y, 2e-3);
  };
  expect_units(LayerNorm{{f32, {size}}}, 10'000, 1, 1);
  expect_units(LayerNorm{{f32, {size}}}, 10'000, 1, size / 2);
  expect_units(GroupNorm{channels_last(f32, {1, 16, size / 16}), 4}, 10'000, 1, size / 2);
  expect_units(GroupNorm{channels_last(f16, {1, 16, size / 16}), 2}, 30'000 - 48, 1024, 1);
  expect_units(RmsNorm{{f16, {size}}}, 0, 60'000 - 32, 1);
}

TEST_P(Norms, GiveTheBiasForEqualValues) {
  for (const std::int64_t size : {7, 18'000}) {
    const Values values{{"x", std::vector(2 * size, 12'345.678F)}, {"bias", {0.25F}}};
    const Tensor bias{f32, {1}};
    const std::vector wanted(2 * size, 0.25F);
    expect_values(LayerNorm{.x = {f32, {2, size}}, .bias = bias}, values, wanted, 0);
    expect_values(GroupNorm{.x = channels_last(f32, {1, 2, size}), .bias = bias}, values, wanted, 0);
  }
}

TEST_P(Norms, SoftmaxTakesExtremeAndMaskedScores) {
  const float masked = -INFINITY;
  const Values scores{
      {"x", {60'000, 60'000, -60'000, -300, -300, -300, masked, masked, 5, masked, masked, masked, 1, NAN, 2}}};
  const float third = 1.0F / 3;
  const float log2 = std::log(2.0F);
  const float log3 = std::log(3.0F);
  expect_values(Softmax{{f32, {5, 3}}}, scores,
                {0.5F, 0.5F, 0, third, third, third, 0, 0, 1, NAN, NAN, NAN, NAN, NAN, NAN}, 1e-6);
  expect_values(Softmax{{f32, {3, 3}}, -1, true}, scores,
                {-log2, -log2, -120'000 - log2, -log3, -log3, -log3, masked, masked, 0}, 1e-6);

  std::vector<float> row(40'000, masked);
  std::vector<float> wanted(row.size());
  row.back() = -300, wanted.back() = 1;
  expect_values(Softmax{{f32, {std::ssize(row)}}}, {{"x", row}}, wanted, 1e-6);
}

TEST_P(Norms, KeepANaNToItsGroup) {
  expect_values(GroupNorm{.x = channels_last(f32, {1, 4, 2}), .groups = 2, .eps = 0},
                {{"x", {1, 3, NAN, 0, 3, 1, 0, 0}}}, {-1, 1, NAN, NAN, 1, -1, NAN, NAN}, 1e-6);
}

TEST_P(Norms, GiveKnownValuesInPlaceAndKeepANaNToItsRow) {
  const RmsNorm norm{.x = {f32, {3, 2}}, .weight = Tensor{f32, {2}}, .inverse_deviation = true, .eps = 3.5F};
  const auto upload = [&](const std::vector<float>& values) {
    Buffer buffer = subject().allocate(values.size() * sizeof(float));
    buffer.upload(values.data(), buffer.size());
    return buffer;
  };
  const auto holds = [](const Buffer& buffer, const std::vector<float>& wanted) {
    std::vector<float> values(wanted.size());
    buffer.download(values.data(), buffer.size());
    EXPECT_THAT(values, testing::Pointwise(testing::NanSensitiveFloatEq(), wanted));
  };
  const auto plans = sample({norm});
  for (const Plan& plan : plans[0]) {
    const Buffer x = upload({3, -4, NAN, 1, 0, 1});
    const Buffer weight = upload({2, 10});
    const Buffer inverse = upload({0, 0, 0});
    plan.run(NormArguments{.x = x.data(), .weight = weight.data(), .y = x.data(), .inverse_deviation = inverse.data()});
    holds(x, {1.5F, -10, NAN, NAN, 0, 5});
    holds(inverse, {0.25F, NAN, 0.5F});
    EXPECT_ERROR(
        plan.run(NormArguments{.x = x.data(), .weight = weight.data(), .y = x.data(), .inverse_deviation = x.data()}),
        invalid_argument, "overlaps");
  }
}

TEST_P(Norms, AreCheckedInBothOutputs) {
  const RmsNorm norm{.x = {f32, {8, 64}}, .inverse_deviation = true};
  RmsNorm lazy = norm;
  lazy.inverse_deviation = false;
  EXPECT_WORDS(subject().verify(Plan(norm, subject().plan(lazy).shared_choice())).reason,
               "inverse_deviation at offset 0");
}

TEST_P(Norms, TheCheckCatchesAMissingMeanOrAMissingColumn) {
  const Tensor x{f32, {8, 4096}};
  const Tensor shorter{f32, {8, 4095}, {4096, 1}};
  expect_caught(LayerNorm{x}, RmsNorm{x});
  expect_caught(GroupNorm{{f32, {1, 8, 4096}}, 2}, GroupNorm{{f32, {1, 8, 4096}}, 4});
  expect_caught(Softmax{x}, Softmax{.x = shorter, .y = shorter});
}

TEST_P(Norms, AreTunedAndStored) {
  const RmsNorm norm{.x = {f16, {64, 512}}, .weight = Tensor{f16, {512}}, .inverse_deviation = true};
  const Tuning tuning = device().tune(norm, {.budget = {.evaluations = 2}});
  ASSERT_EQ(tuning.measurements.size(), 2);
  EXPECT_TRUE(std::ranges::all_of(tuning.measurements, &Measurement::ok));
  const Plan plan = sandbox().context().device(GetParam()).plan(norm);
  EXPECT_EQ(plan.source(), Source::database);
  EXPECT_EQ(plan.candidate().name(), tuning.measurements.front().kernel);
}

STROP_TEST_ON_EACH_DEVICE(Norms);

}  // namespace
}  // namespace strop::test
