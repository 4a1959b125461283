// A family gets nothing beyond an operation's base form that it has not declared.
#include <gmock/gmock.h>

#include <set>

#include "operations/list.hpp"
#include "plugins/toys/toys.hpp"
#include "problem/problem_data.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class Declarations : public testing::Test {
 protected:
  /// A GEMM as a later release might make it.
  static Problem gemm_with(const std::function<void(detail::ProblemData&)>& change) {
    const Problem plain = Gemm{.a = row_major(f16, {64, 64}), .b = column_major(f16, {64, 64})};
    const auto data = std::make_shared<detail::ProblemData>(plain.data());
    change(*data);
    return Problem(data);
  }

  static void add_scale(detail::ProblemData& data) { data.operands.push_back({"b_scale", row_major(f32, {64})}); }

  /// Of every family of the CPU and of the GPUs that are built.
  std::set<std::string> takers(const Problem& problem) const {
    std::set<std::string> names;
    for (const FamilyInfo& family : context.registry().filtered({.operation = "gemm"}).families) {
      const Device device = family.platform == "cpu"
                                ? context.device("cpu")
                                : context.architecture(family.platform == "hip" ? "gfx942" : "sm_90");
      if (!device.explain(problem, {.kernel = family.name}).ranking.empty()) names.insert(family.name);
    }
    return names;
  }

  Sandbox sandbox;
  Context context{with_plugin(sandbox, "eager")};
};

TEST_F(Declarations, TheBaseFormNeedsNone) {
  EXPECT_THAT(takers(gemm_with([](detail::ProblemData&) {})),
              testing::IsSupersetOf({"eager_short", "eager_silent", "eager_scaled", "cpu_packed_gemm"}));
}

TEST_F(Declarations, AnOperandReachesOnlyTheFamiliesThatNameIt) {
  const Problem problem = gemm_with(add_scale);
  EXPECT_THAT(takers(problem), testing::ElementsAre("eager_quantised", "eager_scaled"));
  EXPECT_ERROR(context.device("cpu").plan(problem, {.kernel = "eager_silent"}), unsupported,
               "has not declared the operand b_scale");
  EXPECT_ERROR(context.device("cpu").tune(problem), unsupported, "no reference");
}

TEST_F(Declarations, SoDoesAType) {
  const Problem problem = gemm_with([](detail::ProblemData& data) { data.operands[1].tensor.dtype = DType::i8; });
  EXPECT_THAT(takers(problem), testing::ElementsAre("eager_quantised"));
  EXPECT_ERROR(context.device("cpu").plan(problem, {.kernel = "cpu_packed_gemm"}), unsupported, "the type i8 of b");
}

TEST_F(Declarations, SoDoesAnAttribute) {
  detail::Description description = detail::Description::of(gemm_with([](detail::ProblemData&) {}));
  description.attributes.push_back({"program", {}, "negate($0)"});
  const std::set<std::string> names = takers(detail::make_problem(description));
  EXPECT_THAT(names, testing::Contains("cpu_packed_gemm"));
  EXPECT_THAT(names, testing::Each(testing::Not(testing::StartsWith("eager"))));
  EXPECT_THAT(takers(gemm_with([](detail::ProblemData& data) {
                data.attributes.push_back({"sparse", {1}});
              })),
              testing::IsEmpty());
}

}  // namespace
}  // namespace strop::test
