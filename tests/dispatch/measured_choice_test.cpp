// Measuring never makes a later choice worse.
#include <nlohmann/json.hpp>

#include "tune/clockwork.hpp"

namespace strop::test {
namespace {

/// Clockwork's default is x=0,y=0, which for 16 rows takes 1,800 µs; x=4,y=12 takes 1,000, and x=19,y=0 takes 2,350.
class NarrowSearch : public ClockworkTest {
 protected:
  void tune_whole(std::int64_t m) const { device().tune(rows(m), {.strategy = Strategy::exhaustive}); }
  void tune_only(std::int64_t m, const Config& part) const {
    device().tune(rows(m), {.kernel_set = KernelSet{{.family = "gears", .config = part}}});
  }
};

TEST_F(NarrowSearch, CountsOnlyIfItMetTheDefault) {
  device().tune(rows(16), {.kernel = "gears:x=18,y=0"});
  tune_only(16, {{"x", 19}});
  EXPECT_EQ(choice(rows(16)), "x=0,y=0 by heuristic");
  EXPECT_EQ(choice(rows(20)), "x=0,y=0 by heuristic") << "nor through a neighbour";
  EXPECT_WORDS(device().explain(rows(16)).notes.at(0), "gears:x=19,y=12", "not timed against");
  tune_only(16, {{"x", 0}});
  EXPECT_EQ(choice(rows(16)), "x=0,y=12 by database");
  EXPECT_EQ(choice(rows(20)), "x=0,y=12 by heuristic");
}

TEST_F(NarrowSearch, ATinyBudgetStartsWithTheNeighboursChoice) {
  tune_whole(16);
  device().tune(rows(20), {.budget = {.evaluations = 1}});
  device().tune(rows(24), {.budget = {.seconds = 0}});
  EXPECT_EQ(choice(rows(20)), "x=4,y=12 by database");
  EXPECT_EQ(choice(rows(24)), "x=4,y=12 by database");
  EXPECT_EQ(choice(rows(25)), "x=4,y=12 by heuristic");
}

TEST_F(NarrowSearch, DoesNotHideAWellTunedNeighbour) {
  tune_whole(16);
  tune_only(20, {{"y", 0}});
  EXPECT_EQ(choice(rows(20)), "x=4,y=12 by heuristic");
  EXPECT_EQ(choice(rows(21)), "x=4,y=12 by heuristic");
}

TEST_F(NarrowSearch, AnOutdatedWinnerStandsUntilItIsTimedAgain) {
  tune_whole(16);
  const ScopedVariable version("CLOCKWORK_VERSION", "2");
  device().tune(rows(16), {.kernel = "gears:x=0,y=0"});
  EXPECT_EQ(choice(rows(16)), "x=4,y=12 by database");
  EXPECT_FALSE(device().explain(rows(16)).ranking.front().measured_us);
  device().tune(rows(16), {.budget = {.evaluations = 2}});
  EXPECT_EQ(device().explain(rows(16)).ranking.front().measured_us, 1000);
}

TEST_F(NarrowSearch, OneThatRanOutOfTimeIsNotTheLast) {
  const PlanOptions hurried{.select = Select::tune, .budget = {.seconds = 0}};
  EXPECT_EQ(device().plan(rows(4), hurried).candidate().name(), "gears:x=0,y=0");
  EXPECT_EQ(device().plan(rows(4), {.select = Select::tune}).candidate().name(), "gears:x=2,y=12");
  device().plan(rows(4), {.select = Select::tune, .budget = {.seconds = 1000}});
  EXPECT_EQ(records_in(sandbox().database()), 112U) << "a whole search serves those with a time too";
}

TEST_F(NarrowSearch, ALaterOneDoesNotTakeOverTheHeaderOfDefaults) {
  tune_only(16, {{"y", 12}});
  tune_only(16, {{"x", 19}});
  EXPECT_WORDS(run_strop(sandbox(), "db export --format header").out, "x=4,y=12");
}

TEST_F(NarrowSearch, PruningKeepsWhatAWinnerHasProved) {
  tune_whole(16);
  DatabaseFile(sandbox().database(), DatabaseFile::Mode::write).prune({}, {.losers = true});
  EXPECT_EQ(choice(rows(16)), "x=4,y=12 by database");
  EXPECT_EQ(choice(rows(20)), "x=4,y=12 by heuristic");
}

TEST_F(NarrowSearch, AWholeSearchThatWasPrunedWithoutAMarkStillCounts) {
  device().tune(rows(4), {.strict_nonfinite = false});
  History history = histories_in(sandbox().database()).at(0);
  std::erase_if(history.records, [](const Record& record) { return !record.finalist; });
  std::filesystem::remove(sandbox().database());
  DatabaseFile(sandbox().database(), DatabaseFile::Mode::create).add({history});
  EXPECT_EQ(choice(rows(4)), "x=2,y=12 by database");
}

/// With the made-up families of plugins/toys/toys.cpp.
class StoredRecords : public testing::Test {
 protected:
  static Record record(const std::string& kernel, double us, bool finalist = true, std::int64_t tuned_at = 1) {
    const double estimate_us = kernel == vendor ? 0 : kernel == usual ? 0.2 : 0.3;
    return {{.kernel = kernel, .us = us}, "1", finalist, tuned_at, estimate_us};
  }

  void store(std::int64_t m, const std::vector<Record>& records) const {
    const Target target = cpu().target();
    const std::string device = target.architecture + "|" + std::to_string(target.units) + "|" + target.model;
    DatabaseFile(sandbox.database(), DatabaseFile::Mode::create).add({{Problem(small_gemm(m)).key(), device, records}});
  }

  Device cpu() const { return sandbox.context().device("cpu"); }
  std::string chosen(std::int64_t m) const { return cpu().plan(small_gemm(m)).candidate().name(); }
  nlohmann::json listed() const { return nlohmann::json::parse(run_strop(sandbox, "db list --json").out)["rows"]; }

  static constexpr const char* usual = "toy_fast:gear=3,tile=16";
  static constexpr const char* other = "toy_fast:gear=2,tile=8";
  static constexpr const char* vendor = "toy_vendor:algorithm=0";

  Sandbox sandbox;
  ScopedVariable plugins{"STROP_PLUGIN_PATH", toy_plugin("toys")};
};

TEST_F(StoredRecords, NoRestrictedCommandChangesTheChoice) {
  for (const std::string line : {"bench", "tune --engines vendor", "tune --kernel toy_favoured",
                                 "tune --workspace-limit 0 --budget 2", "tune --kernel toy_fast --budget 1"}) {
    std::filesystem::remove(sandbox.database());
    ASSERT_EQ(run_strop(sandbox, line + " gemm m=4 n=6 k=8 --device cpu").status, 0) << line;
    EXPECT_EQ(chosen(4), usual) << line;
    EXPECT_EQ(chosen(5), usual) << line;
    EXPECT_EQ(listed().at(0)["kernel"], usual) << line;
  }
}

TEST_F(StoredRecords, AVendorWinsOnlyByItsTime) {
  store(4, {record(usual, 10), record(vendor, 60, true, 2)});
  store(40, {record(usual, 10, true, 2), record(vendor, 6)});
  const nlohmann::json rows = listed();
  EXPECT_EQ(chosen(4), usual);
  EXPECT_EQ(rows.at(0)["kernel"], usual);
  EXPECT_EQ(rows.at(0)["us"], 10);
  EXPECT_EQ(chosen(40), vendor);
  EXPECT_EQ(rows.at(1)["kernel"], vendor);
  EXPECT_EQ(chosen(41), vendor);
}

TEST_F(StoredRecords, LeavingOutTheVendorDoesNotDisplaceItsWinNextDoor) {
  store(40, {record(usual, 10), record(other, 11), record(vendor, 6)});
  store(50, {record(usual, 10, true, 2), record(other, 11, true, 2)});
  EXPECT_EQ(chosen(50), vendor);
  EXPECT_EQ(chosen(51), vendor);
  store(40, {record(usual, 10, true, 3)});
  EXPECT_EQ(chosen(50), usual) << "a later search elsewhere does not unsettle a problem's own winner";
}

TEST_F(StoredRecords, AnIneligibleWinnerYieldsToTheNextFastest) {
  store(4,
        {record("toy_wild:trait=spreading", 5), record(other, 9, false), record(usual, 10, false), record(vendor, 60)});
  EXPECT_EQ(chosen(4), other);
  EXPECT_EQ(chosen(5), other);
  EXPECT_EQ(listed().at(0)["kernel"], other);
}

TEST_F(StoredRecords, BenchmarkingAfterAnUpgradeKeepsTheOutdatedWinner) {
  std::vector records{record(other, 9), record(usual, 10), record(vendor, 60, true, 2)};
  records[0].version = records[1].version = "0";
  store(4, records);
  EXPECT_EQ(chosen(4), other);
  EXPECT_EQ(chosen(5), usual);
}

TEST_F(StoredRecords, BenchmarkedNeighboursDoNotCrowdOutATunedOne) {
  store(200, {record(other, 9), record(usual, 10)});
  for (std::int64_t m = 120; m < 200; ++m) store(m, {record(vendor, 60, true, 2)});
  EXPECT_EQ(chosen(120), other);
}

TEST_F(StoredRecords, TheListJudgesAnAbsentDeviceByItsRecords) {
  DatabaseFile(sandbox.database(), DatabaseFile::Mode::create)
      .add({{Problem(small_gemm(4)).key(), "absent", {record(usual, 10), record(vendor, 60, true, 2)}},
            {Problem(small_gemm(8)).key(), "absent", {record(vendor, 60)}}});
  const nlohmann::json rows = listed();
  EXPECT_EQ(rows.at(0)["kernel"], usual);
  EXPECT_TRUE(rows.at(1)["kernel"].is_null());
}

}  // namespace
}  // namespace strop::test
