// How the tuner spends its budget and picks its winner.
#include <csignal>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "tune/clockwork.hpp"

namespace strop::test {
namespace {

class Tuner : public ClockworkTest {
 protected:
  /// The configs that a search of this budget measures, given a database that is left as it was.
  std::set<std::string> tried(const Problem& problem, std::size_t evaluations, const char* id = "clockwork:0") {
    Context::Options read_only = options();
    read_only.read_only = true;
    std::set<std::string> names;
    const Tuning tuning = Context(read_only).device(id).tune(problem, {.budget = {.evaluations = evaluations}});
    for (const Measurement& result : tuning.measurements) names.insert(result.kernel);
    return names;
  }

  /// Makes later contexts collect the log of runs.
  const std::vector<std::string>& watch_runs() {
    options().log_level = LogLevel::debug;
    options().log = [this](LogLevel /*level*/, std::string_view text) {
      if (text.starts_with("ran ")) runs_.emplace_back(text.substr(4));
    };
    return runs_;
  }

  void check_resumes_after(int signal) {
    const std::vector<std::string> command{"tune", "--json", "--device", "clockwork", "--budget",
                                           "400",  "gemm",   "m=64",     "n=4",       "k=4"};
    {
      // It has 8 s of work for every core, and is stopped as soon as it has stored anything.
      const ScopedVariable slow("CLOCKWORK_SLEEP", std::to_string(20'000 * std::thread::hardware_concurrency()));
      const ScopedVariable log("STROP_LOG", "info");
      Process process = start_strop(sandbox(), command);
      ASSERT_TRUE(eventually(
          [&] { return std::filesystem::exists(sandbox().database()) && records_in(sandbox().database()) > 0; }));
      kill(process.id(), signal);
      const Finished killed = process.wait();
      ASSERT_EQ(killed.status, 128 + signal) << killed;
      const std::string worker = std::to_string(std::stoi(killed.err.substr(killed.err.rfind("process ") + 8)));
      EXPECT_TRUE(eventually([&] { return !std::filesystem::exists("/proc/" + worker + "/exe"); }))
          << "the worker lives on";
    }
    ASSERT_THAT(DatabaseFile(sandbox().database(), DatabaseFile::Mode::write).check(), testing::IsEmpty());
    const std::size_t kept = records_in(sandbox().database());
    const Finished resumed = start_strop(sandbox(), command).wait();
    const auto row = nlohmann::json::parse(resumed.out).at("rows").at(0);
    EXPECT_GT(kept, 0U);
    EXPECT_EQ(row.at("evaluations"), 400 - kept);
    EXPECT_EQ(row.at("kernel"), "gears:x=6,y=12");
  }

 private:
  std::vector<std::string> runs_;
};

TEST_F(Tuner, TheModelFindsWhatTheEstimatesRankTooLow) {
  const Explanation untuned = device().explain(rows(4));
  const Tuning tuning = device().tune(rows(4));
  EXPECT_EQ(tuning.evaluations, 112U);
  for (std::size_t rank = 0; rank < 96; ++rank)
    EXPECT_NO_THROW(result_of(tuning, untuned.ranking[rank].candidate.name()));
  EXPECT_EQ(untuned.ranking.at(107).candidate.name(), "gears:x=2,y=12");
  EXPECT_EQ(tuning.measurements.front().kernel, "gears:x=2,y=12");
  EXPECT_EQ(tuning.measurements.front().us, 1000);
  EXPECT_EQ(device().tune(rows(4)).evaluations, 0U);
}

TEST_F(Tuner, EveryStrategySpendsItsBudgetAndStartsWithTheDefault) {
  options().read_only = true;
  for (const Strategy strategy :
       {Strategy::exhaustive, Strategy::random, Strategy::dual_annealing, Strategy::genetic, Strategy::bayesian}) {
    const auto tune = [&](std::size_t evaluations) {
      return device().tune(rows(4), {.budget = {.evaluations = evaluations}, .strategy = strategy});
    };
    EXPECT_EQ(tune(30).measurements.size(), 30U) << name_of(strategy);
    EXPECT_EQ(tune(1).measurements.at(0).kernel, "gears:x=0,y=0") << name_of(strategy);
  }
}

TEST_F(Tuner, StoredResultsCountAgainstTheBudget) {
  EXPECT_EQ(device().tune(rows(4), {.budget = {.evaluations = 20}}).evaluations, 20U);
  EXPECT_EQ(device().tune(rows(4), {.budget = {.evaluations = 20}}).evaluations, 0U);
  EXPECT_EQ(device().tune(rows(4), {.budget = {.evaluations = 50}}).evaluations, 30U);
  EXPECT_EQ(device().tune(rows(4), {.budget = {.evaluations = 1000}}).evaluations, 350U);
}

TEST_F(Tuner, SecondsAloneGoBeyondTheUsualNumberAndNoneGiveOneResult) {
  EXPECT_EQ(device().tune(rows(4), {.budget = {.seconds = 0}}).evaluations, 1U);
  EXPECT_EQ(device().tune(rows(4), {.budget = {.seconds = 1000}}).evaluations, 399U);
  EXPECT_ERROR(device().tune(rows(4), {.budget = {.seconds = -1}}), invalid_argument, "-1 seconds");
  EXPECT_ERROR(device().tune(rows(4), {.budget = {.evaluations = 0}}), invalid_argument, "0 evaluations");
}

TEST_F(Tuner, SecondsBoundTheBuilds) {
  const ScopedVariable slow("CLOCKWORK_SLEEP", "100000");
  EXPECT_LE(device().tune(rows(4), {.budget = {.seconds = 0.05}}).evaluations, 1U);
}

TEST_F(Tuner, ASlowKernelRunsOnceWhenTheTimeIsUp) {
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=200000");
  const std::vector<std::string>& runs = watch_runs();
  EXPECT_EQ(device().tune(rows(4), {.budget = {.seconds = 0}}).measurements.at(0).us, 200'000);
  EXPECT_EQ(runs.size(), 1U);
}

TEST_F(Tuner, FinalsThatWouldOverrunTheBudgetAreLeftOut) {
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=100000000;us=110000000");
  const std::vector<std::string>& runs = watch_runs();
  EXPECT_EQ(device().tune(rows(4), {.budget = {.seconds = 100}}).evaluations, 2U);
  EXPECT_EQ(runs.size(), 4U) << "each has a check and a sample";
  EXPECT_EQ(choice(rows(4)), "us=100000000 by database");
}

TEST_F(Tuner, ASearchCanBeStoppedAmidItsBuildsAndWhileItWaitsForAnother) {
  const ScopedVariable slow("CLOCKWORK_SLEEP", "120000");
  const Device clock = device();
  const auto stop = [](const Progress& progress) { throw std::runtime_error(std::to_string(progress.done) + " done"); };
  const auto wait_and_stop = [&](const Progress& progress) {
    std::jthread([&] { EXPECT_THROW(clock.tune(rows(8), {.progress = stop}), std::runtime_error); }).join();
    stop(progress);
  };
  EXPECT_THAT([&] { clock.tune(rows(4), {.progress = wait_and_stop}); },
              testing::ThrowsMessage<std::runtime_error>(testing::StrEq("0 done")));
}

TEST_F(Tuner, ATieGoesToTheIncumbentAndALeadDoesNot) {
  const auto winner = [&](const char* configs) {
    const ScopedVariable space("CLOCKWORK_CONFIGS", configs);
    std::string name = device().tune(rows(4)).measurements.front().kernel;
    EXPECT_EQ(device().plan(rows(4)).candidate().name(), name);
    return name;
  };
  EXPECT_EQ(winner("us=1000;us=999"), "gears:us=1000");
  EXPECT_EQ(winner("us=1000;us=999;us=900"), "gears:us=900");
  EXPECT_EQ(winner("us=899;us=1000;us=999;us=900"), "gears:us=900");
}

TEST_F(Tuner, AHopelessCandidateRunsOnceAndFinalistsAlternate) {
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=2000;us=2000000;us=2100");
  const std::vector<std::string>& runs = watch_runs();
  EXPECT_EQ(device().tune(rows(4)).measurements.back().us, 2'000'000);
  EXPECT_THAT(runs, testing::Contains(testing::StartsWith("us=2000000 ")).Times(1));
  // This device is timed with a warm cache, so each of the finals' samples follows a run of the same kernel.
  for (std::size_t index = runs.size() - 28; index < runs.size(); index += 2) {
    EXPECT_NE(runs[index], runs[index - 1]);
    EXPECT_EQ(runs[index], runs[index + 1]);
  }
}

TEST_F(Tuner, WithoutMemoryToRotateThroughItUsesFewerBuffers) {
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=1");
  const ScopedVariable cache("CLOCKWORK_CACHE", "6144");
  options().read_only = true;
  const std::vector<std::string>& runs = watch_runs();
  const auto buffers = [&](const char* largest) {
    const ScopedVariable memory("CLOCKWORK_MEMORY", largest);
    const std::ptrdiff_t before = std::ssize(runs);
    EXPECT_TRUE(device().tune(rows(4)).measurements.at(0).ok());
    return std::set(runs.begin() + before, runs.end()).size();
  };
  EXPECT_EQ(buffers("1000000"), 1 + 64U);
  EXPECT_EQ(buffers("20000"), 1 + 8U);
  EXPECT_EQ(buffers("3000"), 1U);
}

TEST_F(Tuner, AFullDeviceIsNoCandidatesFault) {
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=2000;us=1000");
  for (int blocks = 0; choice(rows(4)) != "us=1000 by database"; ++blocks) {
    ASSERT_LT(blocks, 20);
    const ScopedVariable memory("CLOCKWORK_BLOCKS", std::to_string(blocks));
    try {
      for (const Measurement& result : device().tune(rows(4)).measurements) EXPECT_EQ(result.reason, "");
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::out_of_memory);
    }
  }
}

TEST_F(Tuner, WithoutMemoryForASearchAPlanIsUntunedUntilThereIsSome) {
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=2000;us=1000");
  const Device clock = device();
  {
    const ScopedVariable memory("CLOCKWORK_MEMORY", "100");
    EXPECT_EQ(clock.plan(rows(4), {.select = Select::tune}).candidate().name(), "gears:us=2000");
    EXPECT_WORDS(sandbox().warnings(), "gemm: runs untuned", "clockwork:0 has no memory");
    options().isolate = true;
    EXPECT_EQ(device().plan(rows(4), {.select = Select::tune}).source(), Source::heuristic);
  }
  EXPECT_EQ(clock.plan(rows(4), {.select = Select::tune}).candidate().name(), "gears:us=1000");
}

TEST_F(Tuner, AFamilysBrokenCandidatesAreRecordedAndNeverChosen) {
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=1000,crash=1;us=1000,wrong=1;us=1900,wears=6;us=2000");
  options().isolate = true;
  const Tuning tuning = device().tune(rows(4));
  EXPECT_EQ(result_of(tuning, "gears:us=1000,crash=1").reason, "ends its process with exit status 3");
  EXPECT_FALSE(result_of(tuning, "gears:us=1000,wrong=1").ok());
  EXPECT_EQ(result_of(tuning, "gears:us=1900,wears=6").outcome, Outcome::crashed) << "it crashes only in the finals";
  EXPECT_EQ(choice(rows(4)), "us=2000 by database");
  EXPECT_THAT(device().explain(rows(4)).refusals,
              testing::Contains(testing::Field(&Refusal::reason, testing::HasSubstr("exit status 3"))));
}

TEST_F(Tuner, AnUnseenShapeStartsFromItsNearestNeighbour) {
  for (const std::int64_t m : {16, 64}) device().tune(rows(m), {.strategy = Strategy::exhaustive});
  EXPECT_EQ(choice(rows(20)), "x=4,y=12 by heuristic");
  EXPECT_EQ(choice(rows(50)), "x=6,y=12 by heuristic");
  EXPECT_WORDS(device().explain(rows(50)).notes.at(0), "neighbour", "a=f32[64,4|");
  EXPECT_EQ(choice(rows(200)), "x=0,y=0 by heuristic") << "it is too far to be trusted";
  EXPECT_THAT(tried(rows(200), 2), testing::ElementsAre("gears:x=0,y=0", "gears:x=6,y=12"));
  EXPECT_EQ(device().plan(rows(20), {.select = Select::heuristic}).candidate().name(), "gears:x=0,y=0");
  EXPECT_EQ(choice(Gemm{.a = column_major(f32, {20, 4}), .b = row_major(f32, {4, 4})}), "x=0,y=0 by heuristic");
}

TEST_F(Tuner, AnotherOrdinalHitsAndAnotherModelOnlyHints) {
  device().tune(rows(16), {.strategy = Strategy::exhaustive});
  EXPECT_EQ(choice(rows(16), "clockwork:1"), "x=4,y=12 by database");
  EXPECT_EQ(choice(rows(16), "clockwork:2"), "x=0,y=0 by heuristic");
  EXPECT_THAT(tried(rows(16), 2, "clockwork:2"), testing::Contains("gears:x=4,y=12"));
}

TEST_F(Tuner, AnOlderVersionsConfigServesUntilTheNextTuning) {
  {
    const ScopedVariable space("CLOCKWORK_CONFIGS", "us=3000;us=2000;us=1000");
    device().tune(rows(4));
  }
  const ScopedVariable version("CLOCKWORK_VERSION", "2");
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=3000;us=2000;us=1500");
  EXPECT_EQ(choice(rows(4)), "us=2000 by database") << "the winner is no longer legal";
  EXPECT_FALSE(device().explain(rows(4)).ranking.front().measured_us);
  EXPECT_EQ(device().tune(rows(4)).evaluations, 3U);
  EXPECT_EQ(choice(rows(4)), "us=1500 by database");
}

TEST_F(Tuner, FiveHundredValuesOfMCostTenSearches) {
  const ScopedVariable space("CLOCKWORK_CONFIGS", "us=2000;us=1000");
  std::string workload;
  for (int m = 1; m <= 500; ++m) workload += "gemm n=4 k=4 m=" + std::to_string(m) + "\n";
  const Finished run = run_strop(sandbox(), "tune --json --device clockwork --bucket m -", {}, workload);
  ASSERT_EQ(run.status, 0) << run;
  const auto results = nlohmann::json::parse(run.out).at("rows");
  ASSERT_EQ(results.size(), 500U);
  for (const auto& row : results) EXPECT_EQ(row.at("kernel"), "gears:us=1000");
  EXPECT_EQ(histories_in(sandbox().database()).size(), 10U);
  EXPECT_WORDS(run_strop(sandbox(), "tune --bucket q gemm m=1 n=1 k=1").err, "no problem has that column");
  EXPECT_WORDS(run_strop(sandbox(), "tune --bucket dtype gemm m=1 n=1 k=1").err, "no size");
}

TEST_F(Tuner, ResumesAfterKill) { check_resumes_after(SIGKILL); }

TEST_F(Tuner, ResumesAfterCtrlC) {
  // A shell starts its background jobs deaf to it, and that is inherited.
  (void)std::signal(SIGINT, SIG_DFL);
  check_resumes_after(SIGINT);
}

class RealTuning : public DeviceTest {};

TEST_P(RealTuning, NeverTouchesTheCallersBuffersAndTakesAStridedView) {
  constexpr std::int64_t side = 32;
  constexpr std::int64_t pitch = 1000;
  const Tensor view{f32, {side, side}, {pitch, 1}};
  const Gemm gemm{.a = view, .b = view, .d = view, .beta = 1};
  const std::vector<float> ones(side * pitch, 1);
  Buffer inputs = device().allocate(ones.size() * sizeof(float));
  Buffer sums = device().allocate(inputs.size());
  inputs.upload(ones.data(), inputs.size());
  for (int call = 0; call < 2; ++call) {
    sums.upload(ones.data(), sums.size());
    const Plan plan =
        device().plan(gemm, {.select = Select::tune, .engines = Engines::native, .budget = {.evaluations = 2}});
    const Buffer workspace = device().allocate(plan.workspace_bytes());
    plan.run(GemmArguments{.a = inputs.data(), .b = inputs.data(), .c = sums.data(), .d = sums.data()},
             workspace.data());
    std::vector<float> result(ones.size());
    sums.download(result.data(), sums.size());
    EXPECT_EQ(plan.source(), Source::database);
    EXPECT_EQ(std::ranges::count(result, side + 1), side * side);
    EXPECT_EQ(std::ranges::count(result, 1), side * (pitch - side));
  }
}

STROP_TEST_ON_EACH_DEVICE(RealTuning);

}  // namespace
}  // namespace strop::test
