// The selection policies, explain and the plan cache, on the made-up families of plugins/toys/toys.cpp.
#include <gmock/gmock.h>

#include <cmath>

#include "plugins/toys/toys.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

class Selection : public testing::Test {
 protected:
  Device open(std::size_t plan_cache_size = 100) {
    Context::Options options = with_plugin(sandbox, "toys");
    options.plan_cache_size = plan_cache_size;
    options.log_level = LogLevel::info;
    options.log = [this, next = options.log](LogLevel level, std::string_view message) {
      if (message == "toy loaded") ++loads;
      next(level, message);
    };
    return Context(options).device("cpu");
  }

  /// The plan's kernel, which `explain` must have foretold.
  std::string chosen(const PlanOptions& options, Source source = Source::heuristic) const {
    const Explanation why = cpu.explain(small_gemm(), options);
    const Plan plan = cpu.plan(small_gemm(), options);
    EXPECT_EQ(why.ranking.at(0).candidate.name(), plan.candidate().name());
    EXPECT_EQ(why.source, source);
    EXPECT_EQ(plan.source(), source);
    return plan.candidate().name();
  }

  std::string refusals(const PlanOptions& options = {}) const {
    std::string text;
    for (const auto& [name, reason] : cpu.explain(small_gemm(), options).refusals) text += name + ": " + reason + "\n";
    return text;
  }

  Sandbox sandbox;
  std::atomic<int> loads = 0;
  Device cpu = open();
};

TEST_F(Selection, TheHeuristicTakesTheLowestEstimateThatNeedsNoTuning) {
  EXPECT_EQ(chosen({}), "toy_fast:gear=3,tile=16");
  EXPECT_EQ(chosen({.select = Select::heuristic}), "toy_fast:gear=3,tile=16");
}

TEST_F(Selection, PriorityComesBeforeTheEstimate) {
  EXPECT_EQ(chosen({.select = Select::priority}, Source::priority), "toy_favoured:gear=2");
}

TEST_F(Selection, AFamilyOrACandidateMayBeNamed) {
  EXPECT_EQ(chosen({.kernel = "toy_favoured"}), "toy_favoured:gear=2");
  EXPECT_EQ(chosen({.kernel = "toy_fast:tile=16,gear=4"}, Source::named), "toy_fast:gear=4,tile=16");
  EXPECT_EQ(cpu.plan(small_gemm(), {.kernel = "cpu_reference"}).candidate().name(), "cpu_reference");
}

TEST_F(Selection, AStaleNameIsAClearError) {
  EXPECT_ERROR(chosen({.kernel = "toy_fas"}), invalid_argument, "no family named 'toy_fas'", "toy_fast");
  EXPECT_ERROR(chosen({.kernel = "toy_fast:gear=1"}), invalid_argument, "no config 'gear=1'", "gear=1,tile=8");
  EXPECT_ERROR(chosen({.kernel = "toy_fast:gear"}), invalid_argument, "name=value");
  EXPECT_ERROR(cpu.plan(small_gemm(), {.kernel = "toy_picky"}), unsupported, "toy_picky: needs 13 rows, got 4");
}

TEST_F(Selection, ATunedChoiceServesALaterContextUnlessThePolicyIgnoresIt) {
  const PlanOptions tuned{.select = Select::tune, .kernel = "toy_fast"};
  const Plan winner = cpu.plan(small_gemm(), tuned);
  EXPECT_EQ(winner.source(), Source::database);
  cpu = open();
  EXPECT_EQ(chosen({}, Source::database), winner.candidate().name());
  EXPECT_GT(cpu.explain(small_gemm()).ranking.front().measured_us.value_or(0), 0);
  EXPECT_EQ(chosen({.select = Select::heuristic}), "toy_fast:gear=3,tile=16");
  EXPECT_EQ(chosen({.engines = Engines::vendor}), "toy_vendor:algorithm=0");
}

TEST_F(Selection, AVendorServesUntunedOnlyWhenAskedFor) {
  EXPECT_WORDS(refusals(), "toy_vendor: has no cost model");
  EXPECT_WORDS(refusals({.engines = Engines::native}), "toy_vendor: vendor kernels are left out");
  EXPECT_EQ(chosen({.engines = Engines::vendor}), "toy_vendor:algorithm=0");
}

TEST_F(Selection, AChoiceThatIsKnownToLoseYieldsToAVendor) {
  const Gemm gemm{.a = row_major(f32, {19, 8}), .b = row_major(f32, {8, 8})};
  const Candidate choice = cpu.plan(gemm).candidate();
  EXPECT_EQ(choice.engine, Engine::vendor);
  EXPECT_GT(choice.estimate.us.value_or(0), 0);
  EXPECT_EQ(cpu.plan(gemm, {.engines = Engines::native}).candidate().family, "toy_fast");
}

TEST_F(Selection, AnErrorGivesTheReasonsOfWhatWasAskedFor) {
  const KernelSet none_of_them{{.family = "toy_fast"}};
  EXPECT_ERROR(cpu.plan(small_gemm(), {.engines = Engines::vendor, .kernel_set = none_of_them}), unsupported,
               "toy_vendor: is not in the kernel set");
}

TEST_F(Selection, TraitsThatBreakTheNumericsMustBeWaived) {
  EXPECT_EQ(chosen({.allow_nondeterministic = true}), "toy_wild:trait=nondeterministic");
  EXPECT_EQ(chosen({.allow_narrow_accumulator = true}), "toy_wild:trait=narrow");
  EXPECT_EQ(chosen({.allow_dropped_nan = true}), "toy_wild:trait=dropping");
  EXPECT_EQ(chosen({.allow_unstable = true}), "toy_wild:trait=unstable");
  EXPECT_EQ(chosen({.kernel = "toy_wild", .strict_nonfinite = false}), "toy_wild:trait=spreading");
  EXPECT_ERROR(cpu.plan(small_gemm(), {.kernel = "toy_wild"}), unsupported, "spread a NaN");
  EXPECT_ERROR(cpu.plan(small_gemm(), {.kernel = "toy_wild:trait=narrow"}), unsupported, "fewer than 32 bits");
}

TEST_F(Selection, TheWorkspaceLimitHolds) {
  EXPECT_EQ(chosen({.workspace_limit = 4096}), "toy_fast:gear=3,tile=16");
  EXPECT_EQ(chosen({.workspace_limit = 4095}), "toy_fast:gear=2,tile=8");
  EXPECT_WORDS(refusals({.workspace_limit = 0}), "needs 4096 bytes of workspace, but the limit is 0");
}

TEST_F(Selection, ACandidateThatFailsToBuildOrOutgrowsTheLimitYieldsToTheNext) {
  EXPECT_EQ(cpu.plan(small_gemm(13)).candidate().name(), "toy_picky:understates=1");
  EXPECT_WORDS(sandbox.warnings(), "toy_picky:broken=1", "a toy's syntax error");
  EXPECT_EQ(cpu.plan(small_gemm(13), {.workspace_limit = 4096}).candidate().name(), "toy_fast:gear=3,tile=16");
}

TEST_F(Selection, TheCallersHeuristicReplacesTheEstimates) {
  const auto preferring = [](std::string name) {
    return PlanOptions{.heuristic = [name = std::move(name)](const Problem& problem, const Candidate& candidate) {
      EXPECT_EQ(problem, small_gemm());
      return candidate.name() == name ? 1.0 : candidate.family == "toy_fast" ? NAN : 2.0;
    }};
  };
  for (const char* name : {"toy_favoured:gear=1", "toy_fast:gear=4,tile=16", "toy_vendor:algorithm=0"}) {
    EXPECT_EQ(chosen(preferring(name)), name);
  }
  EXPECT_ERROR(cpu.plan(small_gemm(), {.heuristic = [](const auto&, const auto&) { return never; }}), unsupported,
               "no eligible kernel");
  const Heuristic throwing = [](const auto&, const auto&) -> double { throw std::domain_error("the caller's own"); };
  EXPECT_THROW(cpu.plan(small_gemm(), {.heuristic = throwing}), std::domain_error);
}

TEST_F(Selection, AKernelSetNarrowsTheChoice) {
  const auto among = [](std::initializer_list<DeclaredKernel> kernels) { return PlanOptions{.kernel_set = kernels}; };
  EXPECT_EQ(chosen(among({{.family = "toy_fast", .config = {{"tile", 8}}}})), "toy_fast:gear=2,tile=8");
  EXPECT_EQ(chosen(among({{.signature = {"gemm", f32, "nn", 2}, .family = "toy_favoured"},
                          {.signature = {.layout = "nt"}, .family = "toy_fast"},
                          {.signature = {.dtype = f16}, .family = "toy_fast"},
                          {.family = "toy_fast", .architecture = "sm_90"}})),
            "toy_favoured:gear=2");
  PlanOptions ranked = among(
      {{.family = "toy_favoured", .priority = 1}, {.family = "toy_fast", .config = {{"gear", 1}}, .priority = 2}});
  ranked.select = Select::priority;
  EXPECT_EQ(chosen(ranked, Source::priority), "toy_fast:gear=1,tile=8");
  EXPECT_ERROR(cpu.plan(small_gemm(), among({{.family = "retired"}})), unsupported, "retired", "no such family");
  EXPECT_WORDS(refusals(among({{.family = "toy_fast", .config = {{"gear", 9}}}})), "none of the kernel set's configs");
}

TEST_F(Selection, ExplainRanksAndGivesEachRefusalWithoutBuilding) {
  std::vector<std::string> names;
  for (const auto& [candidate, us] : cpu.explain(small_gemm()).ranking) {
    const std::string name = candidate.family.starts_with("toy") ? candidate.name() : "built in";
    if (names.empty() || names.back() != name) names.push_back(name);
  }
  EXPECT_THAT(
      names, testing::ElementsAre("toy_fast:gear=3,tile=16", "toy_fast:gear=2,tile=8", "toy_fast:gear=1,tile=8",
                                  "toy_favoured:gear=2", "toy_favoured:gear=1", "built in", "toy_fast:gear=4,tile=16"));
  EXPECT_WORDS(refusals(), "toy_picky: needs 13 rows, got 4", "toy_elsewhere: needs z80 or 6502, got",
               "toy_wild:trait=nondeterministic: is not deterministic", "cpu_reference: is the reference");
  EXPECT_EQ(loads, 0);
  EXPECT_FALSE(std::filesystem::exists(sandbox.database()));
}

TEST_F(Selection, AnArchitectureExplainsAndCompilesButCannotRun) {
  const Device target = Context(with_plugin(sandbox, "toys")).architecture(cpu.target().architecture);
  EXPECT_EQ(target.explain(small_gemm()).ranking.at(0).candidate.name(), "toy_fast:gear=3,tile=16");
  EXPECT_EQ(target.compile(small_gemm()).at(0).name(), "toy_fast:gear=3,tile=16");
  EXPECT_ERROR(target.plan(small_gemm()), invalid_argument, "an architecture, not a device");
  EXPECT_ERROR(target.allocate(1), invalid_argument, "an architecture, not a device");
}

TEST_F(Selection, ThePlanCacheKeepsTheMostRecentlyUsed) {
  cpu = open(2);
  const auto loads_for = [&](std::int64_t m, const PlanOptions& options = {}) {
    loads = 0;
    cpu.plan(small_gemm(m), options);
    return loads.load();
  };
  const Plan held = cpu.plan(small_gemm(2));
  EXPECT_EQ(loads_for(1), 1);
  EXPECT_EQ(loads_for(2), 0);
  EXPECT_EQ(loads_for(1), 0);
  EXPECT_EQ(loads_for(3), 1);
  EXPECT_EQ(loads_for(1), 0);
  EXPECT_EQ(loads_for(2), 1);
  EXPECT_EQ(loads_for(2, {.workspace_limit = 0}), 1);
  EXPECT_TRUE(cpu.verify(held).ok()) << "a plan that left the cache must still run";
  cpu = open(0);
  EXPECT_EQ(loads_for(1) + loads_for(1), 2);
}

}  // namespace
}  // namespace strop::test
