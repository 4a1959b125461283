// The strategies, and their replay against recordings.
#include <nlohmann/json.hpp>
#include <set>

#include "formats/packed_file.hpp"
#include "formats/recording.hpp"
#include "tune/helpers.hpp"

namespace strop::test {
namespace {

using nlohmann::json;

/// A bowl of 3,600 configs less a slice, with its floor of 1 at a = 20, b = 7, c = "mid", and a wall of failures.
Space bowl() {
  return Space({{"a", counting(0, 30), 3}, {"b", counting(0, 40), 4}, {"c", {"low", "mid", "high"}}}, {"a + b != 30"});
}

Measurement depth(const Config& config) {
  if (config.integer("b") > 33) return {.outcome = Outcome::crashed};
  const std::int64_t distance = std::abs(config.integer("a") - 20) + std::abs(config.integer("b") - 7);
  return {.us = 1 + 0.1 * static_cast<double>(distance) + (*config.find("c") == Config::Value("mid") ? 0 : 0.5)};
}

std::vector<std::string> course(const Space& space, const SearchOptions& options) {
  std::vector<std::string> asked;
  search(
      space,
      [&](const Config& config) {
        asked.push_back(config.to_string());
        return depth(config);
      },
      options);
  return asked;
}

class EachStrategy : public testing::TestWithParam<Strategy> {};

TEST_P(EachStrategy, SpendsItsBudgetOnDistinctConfigsAndRepeatsItself) {
  const std::vector<std::string> asked = course(bowl(), {GetParam(), {.evaluations = 80}, 5});
  EXPECT_EQ(asked.size(), 80U);
  EXPECT_EQ(std::set(asked.begin(), asked.end()).size(), 80U);
  EXPECT_EQ(asked.front(), "a=3,b=4,c=low");
  EXPECT_EQ(course(bowl(), {GetParam(), {.evaluations = 80}, 5}), asked);
  EXPECT_EQ(course(bowl(), {GetParam(), {.evaluations = 80}, 6}) == asked, GetParam() == Strategy::exhaustive);
}

TEST_P(EachStrategy, ExhaustsASmallSpaceWhateverItIsTold) {
  for (const std::int64_t size : {0, 1, 2, 400}) {
    const Space space({{"a", counting(0, 20)}, {"b", counting(0, 20)}}, {"a * 20 + b < size"}, {{"size", size}});
    for (const Measurement& constant : {Measurement{.us = 0}, Measurement{.outcome = Outcome::crashed}}) {
      const Tuning tuning = search(space, [&](const Config&) { return constant; }, {GetParam(), {.evaluations = 1000}});
      std::set<std::string> distinct;
      for (const Measurement& result : tuning.measurements) distinct.insert(result.kernel);
      EXPECT_EQ(std::ssize(distinct), size);
      EXPECT_EQ(distinct.size(), tuning.evaluations);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EachStrategy,
                         testing::Values(Strategy::exhaustive, Strategy::random, Strategy::dual_annealing,
                                         Strategy::genetic, Strategy::bayesian),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST(Strategies, ThoseThatLearnBeatChance) {
  const auto regret = [](Strategy strategy) {
    double sum = 0;
    for (std::uint64_t seed = 0; seed < 8; ++seed)
      sum += search(bowl(), depth, {strategy, {.evaluations = 120}, seed}).measurements.front().us - 1;
    return sum;
  };
  const double chance = regret(Strategy::random);
  EXPECT_LT(regret(Strategy::dual_annealing), chance / 2);
  EXPECT_LT(regret(Strategy::genetic), chance / 2);
  EXPECT_LT(regret(Strategy::bayesian), chance / 10);
}

TEST(Strategies, TheDefaultIsBayesianWhereTheSpaceExceedsTheBudget) {
  EXPECT_EQ(course(bowl(), {.budget = {.evaluations = 30}}), course(bowl(), {Strategy::bayesian, {.evaluations = 30}}));
  EXPECT_EQ(course(bowl(), {.budget = {.evaluations = 9999}}), course(bowl(), {Strategy::exhaustive}));
  EXPECT_EQ(course(bowl(), {.budget = {.seconds = 0}}).size(), 1U);
}

TEST(Strategies, TheModelServesASpaceTooLargeToScore) {
  const Space space({{"a", counting(0, 30)}, {"b", counting(0, 40)}, {"c", {"low", "mid"}}, {"idle", counting(0, 50)}});
  EXPECT_LT(search(space, depth, {.budget = {.evaluations = 60}}).measurements.front().us, 1.25);
}

class Replay : public testing::Test {
 protected:
  json replay(const std::string& file, const std::string& options = "") const {
    const Finished run = run_strop(sandbox_, "search --json " + options + " --replay", {file});
    EXPECT_EQ(run.status, 0) << run;
    return json::parse(run.out);
  }

  const Sandbox& sandbox() const { return sandbox_; }
  static std::string cache() { return tune_file("fixtures/cache.json"); }

 private:
  Sandbox sandbox_;
};

TEST_F(Replay, ReadsACacheWithEveryKindOfFailure) {
  const json runs = replay(cache(), "--repeats 2 --seed 7").at("runs");
  ASSERT_EQ(runs.size(), 2U);
  EXPECT_EQ(runs[1].at("seed"), 8);
  EXPECT_EQ(runs[1].at("best_time"), 0.7000000000000001);
  EXPECT_EQ(runs[1].at("best_config"), json({{"width", 1}, {"mode", "safe"}}));
  EXPECT_EQ(runs[1].at("evaluations"), 6);
  EXPECT_EQ(runs[1].at("failures"), 3);
  EXPECT_FALSE(std::filesystem::exists(sandbox().database()));
}

TEST_F(Replay, ReadsT4WithItsUnitAndItsVerdicts) {
  const json result = replay(tune_file("fixtures/results.T4.json"));
  EXPECT_EQ(result.at("configs"), 3);
  EXPECT_EQ(result.at("runs")[0].at("best_time"), 2.5);
  EXPECT_EQ(result.at("runs")[0].at("failures"), 2);
}

TEST_F(Replay, ACacheThatIsCutAnywhereGivesItsWholeEntries) {
  const std::string text = formats::read_packed_text(cache());
  const std::size_t start = text.find("\"1,fast\"");
  for (std::size_t length = start; length < text.rfind("3}") + 3; ++length) {
    const std::string part = text.substr(0, length);
    const std::size_t whole = std::count(part.begin() + static_cast<std::ptrdiff_t>(start), part.end(), '}');
    if (whole == 0) {
      EXPECT_ERROR(formats::parse_recording(part), invalid_argument, "") << length;
      continue;
    }
    const formats::Recording recording = formats::parse_recording(part);
    EXPECT_EQ(recording.entries.size(), whole) << length;
    EXPECT_WORDS(recording.warnings.at(0), "cut short");
  }
}

TEST_F(Replay, EachFormatThatItWritesReadsBack) {
  const auto results = [&](const std::string& file) {
    const json run = replay(file, "--all").at("runs").at(0);
    std::set<std::string> all;
    for (const json& each : run.at("candidates")) all.insert(each.dump());
    return all;
  };
  for (const char* name : {"copy.json", "copy.json.gz", "copy.T4.json", "copy.db"}) {
    const std::string copy = sandbox().directory() / name;
    replay(cache(), "--strategy exhaustive --output " + copy);
    EXPECT_EQ(results(copy), results(cache())) << name;
    EXPECT_WORDS(run_strop(sandbox(), "search --replay", {copy, "--output", copy}).err, "written over");
  }
  EXPECT_THAT(sandbox().directory().read("copy.json.gz"), testing::StartsWith("\x1f\x8b"));
  EXPECT_EQ(json::parse(sandbox().directory().read("copy.T4.json")).at("results").size(), 6U);
  EXPECT_EQ(json::parse(sandbox().directory().read("copy.json")).at("cache").at("2,safe").at("time"), 3);
}

TEST_F(Replay, TakesOneProblemOfTheTuningDatabase) {
  const Device cpu = sandbox().context().device("cpu");
  cpu.tune(cpu_gemm(10), {.budget = {.evaluations = 1}});
  const Tuning tuning = cpu.tune(cpu_gemm(50), {.engines = Engines::native, .budget = {.evaluations = 4}});
  EXPECT_WORDS(run_strop(sandbox(), "search --replay", {sandbox().database()}).err, "2 of its problems", "--problem");
  const json result = replay(sandbox().database(), "--problem [50,");
  EXPECT_EQ(result.at("configs"), 4);
  EXPECT_EQ(result.at("runs")[0].at("us"), std::ranges::min(tuning.measurements, {}, &Measurement::us).us);
}

TEST_F(Replay, BadInputIsNamed) {
  const auto error = [&](std::string_view text, const char* options = "") {
    const Finished run = run_strop(sandbox(), std::string("search ") + options + " --replay -", {}, text);
    EXPECT_EQ(run.status, 2) << run;
    return run.err;
  };
  EXPECT_WORDS(error("{}"), "neither a cache");
  EXPECT_WORDS(error("time,width"), "not JSON");
  EXPECT_WORDS(error(R"({"tune_params_keys": ["a"], "cache": {}})"), "no result");
  EXPECT_WORDS(error(R"({"tune_params_keys": ["a"], "cache": {"1": {"a": 1, "time": -2}}})"),
               "cache[\"1\"].time is -2");
  EXPECT_WORDS(error(R"({"tune_params_keys": ["a"], "cache": {"1": {"time": 2}}})"), "cache[\"1\"].a is missing");
  EXPECT_WORDS(error(R"({"results": [{"configuration": {}, "correctness": "0"}]})"), "results[0].correctness");
  EXPECT_WORDS(error("", "--strategy luck"), "luck", "dual_annealing");
  EXPECT_WORDS(error("", "--budget 0"), "--budget");
  EXPECT_WORDS(run_strop(sandbox(), "search").err, "SPEC or --replay");
}

TEST_F(Replay, ReadsThePublishedFiles) {
  const auto folder = test_data("searches");
  if (!folder) GTEST_SKIP() << "STROP_TEST_DATA is not set";
  if (low_effort()) GTEST_SKIP() << "the files are large";
  const std::string options = "--budget 60 --repeats 2";
  const json from_cache = replay(*folder / "convmilo_A100.json.gz", options);
  EXPECT_EQ(from_cache.at("configs"), 4362);
  EXPECT_EQ(replay(*folder / "formats/convmilo_A100.T4.json.gz", options).at("runs"), from_cache.at("runs"));
  EXPECT_EQ(replay(*folder / "formats/unclosed_cache_dashboard.json.gz", options).at("configs"), 763);
}

TEST_F(Replay, TheStrategiesKeepTheirScoresOnThePublishedSpaces) {
  const auto folder = test_data("searches");
  if (!folder) GTEST_SKIP() << "STROP_TEST_DATA is not set";
  if (low_effort()) GTEST_SKIP() << "the files are large";
  double bayesian = 0;
  double annealing = 0;
  int spaces = 0;
  for (const auto& file : std::filesystem::directory_iterator(*folder)) {
    if (file.path().extension() != ".gz") continue;
    bayesian += replay(file.path(), "--budget 50 --repeats 20").at("mean_fraction_of_optimum").get<double>();
    annealing += replay(file.path(), "--budget 50 --repeats 20 --strategy dual_annealing")
                     .at("mean_fraction_of_optimum")
                     .get<double>();
    ++spaces;
  }
  EXPECT_GE(bayesian / spaces, 0.90);
  EXPECT_GE(annealing / spaces, 0.78);
}

TEST(Recordings, KeepAnotherObjectiveThroughBothFormats) {
  formats::Recording recording =
      formats::parse_recording(R"({"tune_params_keys": ["p"], "objective": "GFLOP/s", "cache": {
    "1": {"p": 1, "time": 2.0, "GFLOP/s": 50}, "2": {"p": 2, "GFLOP/s": 70}, "3": {"p": 3, "GFLOP/s": "CompilationFailedConfig"}}})");
  for (const auto format :
       {formats::RecordingFormat::t4, formats::RecordingFormat::cache, formats::RecordingFormat::t4}) {
    ASSERT_EQ(recording.entries.size(), 3);
    EXPECT_EQ(recording.objective, "GFLOP/s");
    EXPECT_EQ(recording.cost_of(recording.entries[0]), -50);
    EXPECT_EQ(recording.entries[0].milliseconds, 2);
    EXPECT_EQ(recording.cost_of(recording.entries[1]), -70);
    EXPECT_EQ(recording.entries[2].result.outcome, Outcome::build_failed);
    recording = formats::parse_recording(formats::format_recording(recording, format));
  }
}

}  // namespace
}  // namespace strop::test
