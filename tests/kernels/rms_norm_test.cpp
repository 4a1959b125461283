// The RMS norm: its problems, its rows, and its families against their references and against known values.
#include <gmock/gmock.h>

#include <cmath>

#include "formats/workload.hpp"
#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"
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
  const auto table = formats::parse_workload("op,m,n,k,weight,height\ngemm,2,3,4,0.25,7\n", "layers");
  EXPECT_EQ(table.row(0).problem, Problem(Gemm{.a = {f32, {2, 4}}, .b = {f32, {4, 3}}}));
}

class RmsNorms : public Conformance {};

RmsNorm random_norm(Dice& dice) {
  Dims shape(dice.between(0, 3));
  for (std::int64_t& size : shape) size = dice.pick({1, 2, 3, 5});
  const Dims rows = shape;
  shape.push_back(dice.pick({1, 3, 8, 40, 128, 777, 2048, 4104}));
  const auto any = [&](DType usual, const Dims& sizes) {
    const DType dtype = dice.one_in(4) ? dice.pick({f32, f16, bf16}) : usual;
    Tensor tensor = (dice.one_in(5) ? column_major : row_major)(dtype, sizes);
    if (!sizes.empty() && dice.one_in(4)) tensor.strides[0] *= -2;
    if (sizes.size() > 1 && tensor.strides[0] < 0 && tensor.strides.back() != 1) tensor = row_major(dtype, sizes);
    return dice.one_in(6) ? misaligned(tensor) : tensor;
  };
  const DType dtype = dice.pick({f32, f16, bf16});
  RmsNorm norm{.x = any(dtype, shape), .y = any(dtype, shape), .eps = dice.pick({1e-6F, 0.25F})};
  if (!dice.one_in(3)) norm.weight = any(dtype, {shape.back()});
  if (dice.one_in(2)) norm.inverse_deviation = any(f32, rows);
  return norm;
}

TEST_P(RmsNorms, MatchTheReferenceOnAnyView) {
  std::vector<Problem> problems{RmsNorm{.x = {f16, {2, 70'000}}, .inverse_deviation = true},
                                RmsNorm{.x = {f32, {3, 0}}, .inverse_deviation = true}, RmsNorm{.x = {f32, {0, 8}}}};
  Dice dice(4);
  for (int round = 0; round < (GetParam() == "cpu" ? 200 : low_effort() ? 3 : 40); ++round) {
    problems.push_back(random_norm(dice));
    EXPECT_EQ(detail::problem_of_key(problems.back().key()), problems.back());
  }
  for (const std::vector<Plan>& plans : sample(problems, 2)) {
    for (const Plan& plan : plans) EXPECT_EQ(subject().verify(plan).reason, "") << describe(plan);
  }
}

TEST_P(RmsNorms, GiveKnownValuesInPlaceAndKeepANaNToItsRow) {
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
    plan.run(RmsNormArguments{x.data(), weight.data(), x.data(), inverse.data()});
    holds(x, {1.5F, -10, NAN, NAN, 0, 5});
    holds(inverse, {0.25F, NAN, 0.5F});
    EXPECT_ERROR(plan.run(RmsNormArguments{x.data(), weight.data(), x.data(), x.data()}), invalid_argument, "overlaps");
  }
}

TEST_P(RmsNorms, AreCheckedInBothOutputs) {
  const RmsNorm norm{.x = {f32, {8, 64}}, .inverse_deviation = true};
  RmsNorm lazy = norm;
  lazy.inverse_deviation = false;
  EXPECT_WORDS(subject().verify(Plan(norm, subject().plan(lazy).shared_choice())).reason,
               "inverse_deviation at offset 0");
}

TEST_P(RmsNorms, AreTunedAndStored) {
  const RmsNorm norm{.x = {f16, {64, 512}}, .weight = Tensor{f16, {512}}, .inverse_deviation = true};
  const Tuning tuning = device().tune(norm, {.budget = {.evaluations = 2}});
  ASSERT_EQ(tuning.measurements.size(), 2);
  EXPECT_TRUE(std::ranges::all_of(tuning.measurements, &Measurement::ok));
  const Plan plan = sandbox().context().device(GetParam()).plan(norm);
  EXPECT_EQ(plan.source(), Source::database);
  EXPECT_EQ(plan.candidate().name(), tuning.measurements.front().kernel);
}

STROP_TEST_ON_EACH_DEVICE(RmsNorms);

}  // namespace
}  // namespace strop::test
