// Elementwise programs, as epilogues and by themselves.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "formats/npy.hpp"
#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"
#include "kernels/stage.hpp"
#include "operations/list.hpp"
#include "strop/plugin/program_text.hpp"
#include "support/dice.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

Problem with_program(const Problem& base, const std::string& program, const std::vector<Tensor>& operands = {}) {
  detail::Description description = detail::Description::of(base);
  description.attributes.push_back({"program", {}, program});
  for (std::size_t index = 0; index < operands.size(); ++index)
    description.operands.push_back({fmt::format("arg{}", index), operands[index]});
  return detail::make_problem(description);
}

/// Each call reads the one before it or stands beside it, so that all count. Roots and divisors are kept positive.
class RandomProgram {
 public:
  RandomProgram(const Problem& base, Dice& dice) : base_(base), dice_(dice) {
    std::string value = "$0";
    for (std::int64_t count = dice.between(1, 3); count > 0; --count) value = step(value);
  }

  Problem problem() const { return with_program(base_, text_, operands_); }

 private:
  std::string call(std::string_view op, std::initializer_list<std::string> values) {
    text_ += fmt::format("{}({});", op, fmt::join(values, ","));
    return fmt::format("${}", ++calls_);
  }

  std::string operand() {
    if (operands_.size() == plugin::Program::most_operands) return "arg0";
    Tensor tensor = std::ranges::find(base_.operands(), true, &Operand::output)->tensor;
    const bool pointwise = base_.operation() == "pointwise";
    if (!pointwise && (has_addend_ || dice_.one_in(2))) {
      const std::int64_t channels = base_.operation() == "gemm" ? tensor.shape.back() : tensor.shape[1];
      tensor = {dice_.pick({f16, f16, f32, bf16}), {dice_.one_in(6) ? 1 : channels}, {dice_.one_in(6) ? 2 : 1}};
    } else {
      if (dice_.one_in(3)) tensor.shape[0] = 1;
      has_addend_ = true;
    }
    operands_.push_back(tensor);
    return fmt::format("arg{}", operands_.size() - 1);
  }

  std::string other() {
    switch (dice_.between(0, 4)) {
      case 0: return fmt::format("{}", dice_.real());
      case 1: return fmt::format("${}", dice_.between(0, calls_));
      case 2: return call(dice_.pick({"multiply", "subtract", "maximum"}), {operand(), operand()});
      default: return operand();
    }
  }

  std::string step(const std::string& value) {
    using plugin::Op;
    const auto op = static_cast<Op>(dice_.between(static_cast<int>(Op::identity), static_cast<int>(Op::select) + 6));
    if (op > Op::select) return call(dice_.pick({"add", "multiply"}), {value, other()});
    const std::string_view name = detail::name_in(plugin::op_names, op);
    if (op == Op::sqrt) return call(name, {call("abs", {value})});
    if (op == Op::log || op == Op::power) {
      const std::string positive = call("add", {call("abs", {value}), "0.5"});
      return op == Op::log ? call(name, {positive}) : call(name, {positive, call("tanh", {other()})});
    }
    if (op == Op::exp) return call(name, {call("minimum", {value, "2"})});
    if (op == Op::divide) return call(name, {value, call("add", {call("abs", {other()}), "0.5"})});
    if (op >= Op::less)
      return call("select", {call(op == Op::select ? "less" : name, {value, other()}), other(), value});
    return arity(op) == 1 ? call(name, {value}) : call(name, {value, other()});
  }

  const Problem& base_;
  Dice& dice_;
  std::string text_;
  int calls_ = 0;
  std::vector<Tensor> operands_;
  bool has_addend_ = base_.find("residual") != nullptr || base_.find("c") != nullptr;
};

Conv without_residual(Conv conv) {
  conv.epilogue = {.bias = true};
  return conv;
}

Gemm without_c(Gemm gemm) {
  gemm.c.reset();
  gemm.beta = 0;
  return gemm;
}

Problem plain_gemm() { return Gemm{.a = row_major(f32, {9, 16}), .b = row_major(f32, {16, 24})}; }

TEST(ProgramText, HasOneFormInAKey) {
  const Problem problem = with_program(plain_gemm(), " multiply($0, arg0); add($1, 5e-1);", {{f16, {24}}});
  EXPECT_EQ(problem.key(),
            "gemm a=f32[9,16|16,1]@16 b=f32[16,24|24,1]@16 arg0=f16[24|1]@16 d=f32[9,24|24,1]@16 "
            "program=multiply($0,arg0);add($1,0.5)");
  EXPECT_EQ(with_program(plain_gemm(), ""), plain_gemm());
}

TEST(ProgramText, ThatIsWrongIsRefusedWithItsCause) {
  const Tensor vector{f32, {24}};
  const Tensor whole{f32, {9, 24}};
  const auto make = [](const char* text, const std::vector<Tensor>& operands = {}) {
    with_program(plain_gemm(), text, operands);
  };
  EXPECT_ERROR(make("cube($0)"), invalid_argument, "gemm: ", "'cube($0)' is no call");
  EXPECT_ERROR(make("($0)"), invalid_argument, "is no call");
  EXPECT_ERROR(make("add($0)"), invalid_argument, "needs 2 values");
  EXPECT_ERROR(make("add($0,$1)"), invalid_argument, "'$1' is no earlier result");
  EXPECT_ERROR(make("add($0,nan)"), invalid_argument, "'nan'", "or number");
  EXPECT_ERROR(make("to_i32($0)"), invalid_argument, "gemm: its program has a step for integers");
  EXPECT_ERROR(make("add($0,arg0)"), invalid_argument, "arg0 is missing");
  EXPECT_ERROR(make("abs($0)", {vector}), invalid_argument, "arg0 is given, but no program reads it");
  EXPECT_ERROR(make("add($0,arg0)", {{f32, {9}}}), invalid_argument, "arg0 has shape [9]");
  EXPECT_ERROR(make("add(arg0,arg1)", {whole, whole}), invalid_argument, "arg1", "only one operand");
  std::string many;
  for (int call = 0; call < 32; ++call) many += "abs($0);";
  EXPECT_ERROR(make(many.c_str()), invalid_argument, "limit of 32");
}

class Programs : public Conformance {
 protected:
  static std::vector<float> run(const Plan& plan, const Case& given) {
    return formats::gather(given.output().tensor, Stage(subject(), given.problem, given.inputs, 64).run(plan)).values;
  }
};

TEST_P(Programs, RandomOnesAgreeWithTheReferenceInEveryFamily) {
  only_native();
  Conv planar = without_residual(Layer{.c = 12, .k = 20}.conv());
  planar.x = nchw(f16, planar.x.shape);
  const std::vector<Problem> bases{
      without_residual(Layer{}.conv()),
      without_residual(Layer{.c = 32, .k = 32, .groups = 32}.conv()),
      without_residual(Layer{.c = 3, .k = 32, .h = 12, .w = 16, .stride = 2}.conv()),
      without_c(Product{.m = 5}.gemm()),
      Pointwise{.x = nhwc(f16, {2, 16, 9, 7}), .bias = Tensor{f32, {16, 1, 1}}, .activation = silu},
      planar,
      Layer{.groups = 8}.conv(),
      transposed(without_residual(Layer{.c = 32, .k = 32, .stride = 2}.conv())),
      Product{}.gemm(bf16),
      without_c(Product{.m = 300, .k = 1024}.gemm())};
  std::vector<Problem> problems;
  Dice dice(18);
  for (std::size_t round = 0; round < (GetParam() == "cpu" ? (low_effort() ? 40 : 200)
                                       : low_effort()      ? 5
                                                           : 50);
       ++round) {
    problems.push_back(RandomProgram(bases[round % bases.size()], dice).problem());
    EXPECT_EQ(detail::problem_of_key(problems.back().key()), problems.back());
  }
  std::set<std::string> ran;
  for (const std::vector<Plan>& plans : sample(problems, 1)) {
    for (const Plan& plan : plans) {
      const Measurement result = subject().verify(plan);
      EXPECT_TRUE(result.ok()) << describe(plan) << "\n" << result.reason;
      ran.insert(plan.candidate().family);
    }
  }
  const Target& target = device().target();
  for (const char* operation : {"conv", "gemm", "pointwise"}) {
    const FamilyFilter filter{variable("STROP_TEST_FAMILY"), operation, target.platform, target.architecture,
                              Engine::native};
    for (const FamilyInfo& family : context().registry().filtered(filter).families)
      EXPECT_THAT(ran, testing::Contains(family.name));
  }
}

// With the most operands, and channels that some families must pad, the copies need a second launch.
TEST_P(Programs, TakeSixVectorsThroughAConversion) {
  if (GetParam() != "cpu" && low_effort()) GTEST_SKIP() << "it takes long to emulate";
  only_native();
  Conv conv = without_residual(Layer{.c = 12, .k = 12, .groups = 12}.conv());
  conv.x = nchw(f16, conv.x.shape);
  const Problem problem =
      with_program(conv, "add($0,arg0);multiply($1,arg1);add($2,arg2);multiply($3,arg3);add($4,arg4);maximum($5,arg5)",
                   std::vector<Tensor>(6, {f32, {12}}));
  const auto plans = sample({problem});
  for (const Plan& plan : plans[0]) EXPECT_EQ(subject().verify(plan).reason, "") << describe(plan);
}

TEST_P(Programs, ThatStandAloneRoundAQuotientCorrectly) {
  std::vector<float> a, b, quotients;
  for (int whole = 1; whole <= 200; ++whole) {
    b.push_back(static_cast<float>(whole));
    a.push_back(b.back() * quotients.emplace_back(b.back() + 0.5F));
  }
  const Problem problem = with_program(Pointwise{.x = {f32, {200}}}, "divide($0,arg0)", {{f32, {200}}});
  const auto plans = sample({problem});
  for (const Plan& plan : plans[0])
    EXPECT_EQ(run(plan, Case(problem, Data::random).assign("x", a).assign("arg0", b)), quotients) << describe(plan);
}

TEST_P(Programs, GiveTheValuesOfTheirDefinitions) {
  constexpr float inf = INFINITY;
  const std::vector<float> a{-4, 2, 9, NAN, 1.0009765625F + 0x1p-12F, inf};
  const std::vector<float> b{2, 2, NAN, 1, -0.5F, 0};
  const std::vector<std::pair<std::string, std::vector<float>>> programs{
      {"subtract($0,arg0);negate($1)", {6, 0, NAN, NAN, -0.5F - a[4], -inf}},
      {"divide($0,arg0)", {-2, 1, NAN, NAN, -2 * a[4], inf}},
      {"abs($0);sqrt($1);minimum($2,arg0)", {2, std::sqrt(2.F), NAN, NAN, -0.5F, 0}},
      {"maximum(arg0,$0);to_f16($1)", {2, 2, NAN, NAN, 1.0009765625F, inf}},
      {"to_bf16($0);leaky_relu($1,arg0)", {-8, 2, 9, NAN, 1, inf}},
      {"less($0,arg0);less_equal($0,arg0);equal($0,arg0);multiply($2,2);multiply($3,4);add($1,$4);add($6,$5)",
       {3, 6, 0, 0, 0, 0}},
      {"equal($0,$0);select($1,arg0,7)", {2, 2, NAN, 7, -0.5F, 0}}};
  std::vector<Problem> problems;
  problems.reserve(programs.size());
  for (const auto& [text, values] : programs)
    problems.push_back(with_program(Pointwise{.x = {f32, {6}}}, text, {{f32, {6}}}));
  const auto plans = sample(problems);
  for (std::size_t index = 0; index < problems.size(); ++index) {
    for (const Plan& plan : plans[index]) {
      EXPECT_THAT(run(plan, Case(problems[index], Data::random).assign("x", a).assign("arg0", b)),
                  testing::Pointwise(testing::NanSensitiveFloatEq(), programs[index].second))
          << describe(plan);
    }
  }
}

// A weight that is not finite makes NaN of the padding, which some kernels mend after their main loop.
TEST_P(Programs, SeeTheNaNThatThePaddingGives) {
  only_native();
  const Problem problem =
      with_program(without_residual(Layer{.c = 32, .k = 32, .groups = 32}.conv()), "equal($0,$0);select($1,1,5)");
  const Case given = Case(problem, Data::integers).fill("x", 1).set("w", {3, 0, 0, 0}, INFINITY);
  const auto plans = sample({problem});
  for (const Plan& plan : plans[0]) {
    const std::vector<float> y = run(plan, given);
    EXPECT_EQ(std::ranges::count(y, 5), 2 * (5 + 6 - 1)) << describe(plan);
    EXPECT_EQ(std::ranges::count(y, 5) + std::ranges::count(y, 1), std::ssize(y)) << describe(plan);
  }
}

TEST_P(Programs, ThatAreSlightlyWrongFailTheCheck) {
  const auto outcome = [](const char* wanted, const char* computed) {
    const auto problem = [](const char* text) { return with_program(plain_gemm(), text, {{f32, {24}}}); };
    return subject().verify(Plan(problem(wanted), subject().plan(problem(computed)).shared_choice())).outcome;
  };
  EXPECT_EQ(outcome("multiply($0,arg0);add($1,1)", "multiply($0,arg0);add($1,1.0001)"), Outcome::wrong_result);
  EXPECT_EQ(outcome("multiply($0,arg0);to_f16($1)", "multiply($0,arg0)"), Outcome::wrong_result);
  EXPECT_EQ(outcome("less($0,arg0);select($1,$0,3)", "less($0,arg0);select($1,3,$0)"), Outcome::wrong_result);
  EXPECT_EQ(outcome("sqrt(arg0);divide($0,$1)", "divide($0,arg0)"), Outcome::wrong_result);
}

TEST_P(Programs, WhoseReferenceIsNotFiniteCannotBeVerified) {
  const Tensor row{f32, {64}};
  EXPECT_TRUE(
      subject().verify(subject().plan(with_program(Pointwise{.x = row}, "sqrt($0);divide($1,arg0)", {row}))).ok());
  const Plan plan = subject().plan(with_program(Pointwise{.x = row}, "subtract($0,1);sqrt($1)"));
  EXPECT_ERROR(subject().verify(plan), invalid_argument, "the reference's out is not finite");
}

STROP_TEST_ON_EACH_DEVICE(Programs);

}  // namespace
}  // namespace strop::test
