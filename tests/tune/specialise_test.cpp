// When a kernel gets the problem's sizes baked in.
#include "tune/clockwork.hpp"

namespace strop::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Specialising : public ClockworkTest {
 protected:
  /// Six configs in order of speed, of which the fourth and the last would be the fastest if they were specialised.
  static constexpr const char* six =
      "us=1000,baked=990;us=1010;us=1020,baked=1100;us=1030,baked=800;us=1040,baked=1040;us=1050,baked=100";

  static std::vector<std::string> specialised_among(const Tuning& tuning) {
    std::vector<std::string> names;
    for (const Measurement& each : tuning.measurements) {
      if (each.kernel.ends_with(",specialise=1")) names.push_back(each.kernel.substr(0, each.kernel.find(',')));
    }
    return names;
  }

 private:
  ScopedVariable configs_{"CLOCKWORK_CONFIGS", six};
};

TEST_F(Specialising, OnlyTheFinalistsAreTriedAndTheWinnerIsStored) {
  EXPECT_EQ(choice(rows(64)), "us=1000,baked=990 by heuristic");
  EXPECT_EQ(device().explain(rows(64)).ranking.size(), 6U);

  const Tuning tuning = device().tune(rows(64));
  EXPECT_EQ(tuning.evaluations, 6U + 3);
  EXPECT_THAT(specialised_among(tuning), ElementsAre("gears:us=1030", "gears:us=1000", "gears:us=1020"));
  EXPECT_EQ(choice(rows(64)), "us=1030,baked=800,specialise=1 by database");
  const Explanation why = device().explain(rows(64));
  EXPECT_EQ(why.ranking.size(), 6U + 3);
  EXPECT_EQ(why.ranking.front().candidate.name(), "gears:us=1030,baked=800,specialise=1");
  EXPECT_EQ(why.ranking.front().measured_us, 800);
  EXPECT_EQ(device().tune(rows(64)).evaluations, 0U);
}

TEST_F(Specialising, ANeighbourBorrowsAGeneralConfig) {
  const ScopedVariable configs("CLOCKWORK_CONFIGS", "us=2000;us=1000,baked=900");
  device().tune(rows(64));
  EXPECT_EQ(choice(rows(64)), "us=1000,baked=900,specialise=1 by database");
  EXPECT_EQ(choice(rows(65)), "us=1000,baked=900 by heuristic");
}

TEST_F(Specialising, ATieGoesToTheGeneralConfig) {
  const ScopedVariable configs("CLOCKWORK_CONFIGS", "us=2000;us=1000,baked=999");
  EXPECT_THAT(specialised_among(device().tune(rows(64))), ElementsAre("gears:us=1000"));
  EXPECT_EQ(choice(rows(64)), "us=1000,baked=999 by database");
}

TEST_F(Specialising, TwoTiesMayAddUpToALead) {
  const ScopedVariable configs("CLOCKWORK_CONFIGS", "us=10000;us=9985,baked=9970");
  device().tune(rows(64));
  EXPECT_EQ(choice(rows(64)), "us=9985,baked=9970,specialise=1 by database");
}

TEST_F(Specialising, ComesOutOfTheBudgetWhichIsUsedInFull) {
  // Only the first two are close enough to be finalists.
  std::string many = "us=1000,baked=900;us=1001,baked=800";
  for (int us = 2000; us < 2060; ++us) many += ";us=" + std::to_string(us) + ",baked=10";
  const ScopedVariable configs("CLOCKWORK_CONFIGS", many);
  const auto tune = [&](std::size_t budget) { return device().tune(rows(64), {.budget = {.evaluations = budget}}); };
  for (const auto& [budget, forms] : {std::pair(7U, 0U), {9U, 1U}, {40U, 2U}}) {
    const Tuning tuning = tune(budget);
    EXPECT_EQ(tuning.measurements.size(), budget);
    EXPECT_EQ(specialised_among(tuning).size(), forms) << budget;
    EXPECT_EQ(tune(budget).evaluations, 0U);
  }
}

TEST_F(Specialising, NeedsACompiler) {
  options().never_compile = true;
  const Tuning tuning = device().tune(rows(64));
  EXPECT_EQ(tuning.evaluations, 6U);
  EXPECT_THAT(specialised_among(tuning), IsEmpty());
}

TEST_F(Specialising, ANameOrAKernelSetGetsTheFormThatItAsksFor) {
  const std::string general = "gears:us=1050,baked=100";
  const std::string baked = general + ",specialise=1";
  EXPECT_EQ(device().plan(rows(64), {.kernel = baked}).candidate().name(), baked);
  const KernelSet declared{{.family = "gears", .config = {{"us", 1050}, {"specialise", 1}}}};
  EXPECT_EQ(device().plan(rows(64), {.kernel_set = declared}).candidate().name(), baked);
  EXPECT_EQ(device().tune(rows(64), {.kernel = general}).evaluations, 1U);
  EXPECT_ERROR(device().plan(rows(64), {.kernel = "gears:us=1010,specialise=1"}), unsupported, "cannot be specialised");
  EXPECT_ERROR(device().plan(rows(64), {.kernel = general + ",specialise=2"}), invalid_argument, "has no config");
}

}  // namespace
}  // namespace strop::test
