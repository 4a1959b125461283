// A benchmark's page, CSV and comparison.
#include <nlohmann/json.hpp>

#include "formats/benchmark.hpp"
#include "formats/header.hpp"
#include "plugins/toys/toys.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class Report : public testing::Test {
 protected:
  using Json = nlohmann::json;

  /// An `@` in the line stands for the sandbox's folder.
  Finished run(std::string line, int status = 0, std::string_view input = {}) const {
    for (std::size_t at = 0; (at = line.find('@')) != std::string::npos;) line.replace(at, 1, folder.path() / "");
    Finished finished = run_strop(sandbox, line, {}, input);
    EXPECT_EQ(finished.status, status) << line << "\n" << finished;
    return finished;
  }

  Json data_of(std::string_view file) const {
    constexpr std::string_view tag = "application/json\">";
    const std::string page = folder.read(file);
    const std::size_t begin = page.find(tag) + tag.size();
    return Json::parse(page.substr(begin, page.find('<', begin) - begin));
  }

  Sandbox sandbox;
  const TemporaryDirectory& folder = sandbox.directory();
  ScopedVariable plugins{"STROP_PLUGIN_PATH", toy_plugin("toys")};
  std::string toy = " --device cpu --kernel toy_fast ";
};

TEST_F(Report, HoldsTheRowsTheReasonsAndTheSearch) {
  folder.write("w.csv", "name,m,n,k,dtype,count\nsmall,4,6,8,f32,3\nwide,4,6,8,f64,1\n");
  const Finished first = run("bench @w.csv --tune --budget 4 --html @a.html" + toy);
  EXPECT_WORDS(first.out, "geometric mean of 1 row;");
  const std::string page = folder.read("a.html");
  for (const char* outside : {" src=", " href=", "url(", "@import"}) EXPECT_EQ(page.find(outside), std::string::npos);
  const Json data = data_of("a.html");
  const Json& row = data["rows"].at(0);
  EXPECT_EQ(data["skipped"].at(0)["line"], 3);
  EXPECT_EQ(row["count"], 3);
  EXPECT_EQ(row["flops"], 2 * 4 * 6 * 8);
  EXPECT_GT(row["peer_us"], 0);
  EXPECT_EQ(row["why"]["ranking"].at(0)["kernel"], row["kernel"]);
  EXPECT_EQ(row["search"]["order"], "measured");
  EXPECT_EQ(row["search"]["us"].size(), 4);
  const Json& parameter = row["search"]["parameters"].at(0);
  int tried = 0;
  for (const Json& value : parameter["values"]) tried += value["tried"].get<int>();
  EXPECT_EQ(tried, 4);
  EXPECT_WORDS(row["kernel"].get<std::string>(), parameter.value("name", "") + "=" + parameter.value("chosen", ""));

  const std::string saved = run("report --json -o @b.html" + toy).out;
  const Json tuned = data_of("b.html");
  EXPECT_EQ(tuned["rows"].at(0)["key"], row["key"]);
  EXPECT_EQ(tuned["rows"].at(0)["search"]["order"], "estimate");
  run("report - -o @c.html", 0, saved);
  EXPECT_EQ(folder.read("c.html"), folder.read("b.html"));
}

TEST_F(Report, APeerThatStallsOnTheCpuGivesNoFigure) {
  const ScopedVariable sleepers("STROP_PLUGIN_PATH", toy_plugin("sleepers"));
  const ScopedVariable stall("SLEEPERS_VENDOR_MS", "4");
  const Json bench = Json::parse(run("bench gemm m=4 n=6 k=8 --device cpu --json --no-isolate").out);
  EXPECT_WORDS(bench["rows"][0].value("warning", ""), "waited for a core");
  EXPECT_TRUE(bench["summary"]["against_peer"].is_null());
}

TEST_F(Report, OnlyTuningSpendsTheBudgetAndAStarvedPeerIsFlagged) {
  const ScopedVariable sleepers("STROP_PLUGIN_PATH", toy_plugin("sleepers"));
  const std::string line = " --device cpu --json --no-isolate --csv @a.csv --budget-seconds ";
  const Finished hurried = run("bench gemm m=4 n=6 k=8 --tune" + line + "0");
  const Json starved = Json::parse(hurried.out);
  EXPECT_EQ(starved["rows"][0]["peer_starved"], true);
  EXPECT_TRUE(starved["summary"]["against_peer"].is_null());
  EXPECT_WORDS(hurried.err, "leaves out 1 row");
  EXPECT_WORDS(folder.read("a.csv"), "the vendor had time for 1 of 3 configs");

  // The first row's own kernel takes longer to load than the whole budget. That row's peer goes on from above.
  const ScopedVariable slow("SLEEPERS_LOAD_MS", "1000");
  const Json fed = Json::parse(run("bench -" + line + "1", 0, "m,n,k\n4,6,8\n40,6,8\n").out);
  EXPECT_EQ(fed["summary"]["against_peer"]["rows"], 2);
  EXPECT_EQ(Json::parse(run("db list --json").out)["rows"].at(1)["records"], 3);
}

TEST_F(Report, AKernelIsExactlyAsFastAsItself) {
  const std::string line = "bench gemm m=4 n=6 k=8 --device cpu --json --tune ";
  const Json tuned = Json::parse(run(line + "--kernel toy_fast --budget 1").out)["rows"][0];
  EXPECT_EQ(tuned["untuned_kernel"], tuned["kernel"]);
  EXPECT_EQ(tuned["untuned_us"], tuned["us"]);
  EXPECT_EQ(Json::parse(run(line + "--engines vendor").out)["rows"][0]["speedup"], 1);
}

TEST_F(Report, ANoisyRowIsTimedAgainAndThenFlagged) {
  const ScopedVariable sleepers("STROP_PLUGIN_PATH", toy_plugin("sleepers"));
  const ScopedVariable pattern("SLEEPERS_MS", "229");
  const ScopedVariable log("STROP_LOG", "info");
  const Finished finished = run("bench gemm m=4 n=6 k=8 --device cpu --engines native --html @a.html");
  EXPECT_WORDS(finished.out, "noisy, with a spread of");
  EXPECT_EQ(data_of("a.html")["rows"][0]["noisy"], true);
  EXPECT_GE(std::ranges::count(finished.err, '\n'), 3 * 15) << "three timings of 15 samples";
}

TEST_F(Report, NamesStayText) {
  const std::vector<std::string> names{"</script><img src=x onerror=alert(1)><!--", "=1+1;@a", "-2",
                                       "'); DROP TABLE subjects; --", "a\x1b[2J\xc2\x9b\"b"};
  Json problems;
  for (const std::string& name : names) problems.push_back({{"name", name}, {"m", 4}, {"n", 6}, {"k", 8}});
  const Finished finished =
      run("report - --tune --budget 1 -o @a.html --csv @a.csv" + toy, 0, Json{{"problems", problems}}.dump());
  const Json rows = data_of("a.html")["rows"];
  for (std::size_t index = 0; index < names.size(); ++index) EXPECT_EQ(rows.at(index)["name"], names[index]);
  EXPECT_EQ(folder.read("a.html").find("innerHTML"), std::string::npos);
  EXPECT_WORDS(folder.read("a.csv"), "\n\"'=1+1;'@a\",\"gemm\",1,", "\n\"'-2\",", "\"\"b\",");
  EXPECT_EQ(finished.out.find_first_of("\x1b\x9b"), std::string::npos);
  EXPECT_WORDS(run_strop(sandbox, "db list --problem", {"' OR 1=1; --"}).out, "no records");
  const std::array winners{formats::Winner{"", {{"tile", 8}}, 1}};
  EXPECT_WORDS(formats::format_header("*/ evil(); *\\\n/", {}, winners), "/* *  evil(); *\\ /, as tuned");
}

TEST_F(Report, AChangeCountsBeyondTheNoise) {
  struct Case {
    double us;
    double spread;
    const char* verdict;
  };
  const strop::Json old{{"name", "old name"}, {"key", "k"}, {"us", 100}, {"spread", 0.01}};
  const formats::Baseline baseline({{"rows", strop::Json::array({old})}}, "old.json", 0.05);
  for (const auto [us, spread, verdict] : {Case{104, 0, "same"},
                                           {106, 0, "slower"},
                                           {96, 0, "same"},
                                           {94, 0, "faster"},
                                           {114, 0.09, "same"},
                                           {116, 0.09, "slower"},
                                           {201, 50, "slower"},
                                           {0, 0, "failed"}}) {
    strop::Json now{{"rows",
                     {{{"name", "renamed"}, {"key", "k"}, {"us", us}, {"spread", spread}},
                      {{"name", "old name"}, {"key", "another"}, {"us", 999}}}}};
    const std::size_t regressions = baseline.judge(now);
    EXPECT_EQ(now["rows"][0]["verdict"], verdict) << us;
    EXPECT_EQ(now["rows"][1]["verdict"], "new");
    EXPECT_EQ(regressions, us == 0 || std::string_view(verdict) == "slower" ? 1 : 0) << us;
  }
}

TEST_F(Report, CompareSetsTheExitStatus) {
  const std::string line = "bench gemm m=4 n=6 k=8 --engines native" + toy;
  const Json results = Json::parse(run(line + "--json").out);
  const auto save_scaled = [&](double factor) {
    Json old = results;
    old["rows"][0]["us"] = factor * old["rows"][0]["us"].get<double>();
    old["rows"].push_back({{"name", "gone"}, {"key", "another"}, {"us", 1}});
    folder.write("old.json", old.dump());
  };
  save_scaled(1e6);
  EXPECT_WORDS(run(line + "--compare @old.json").out, "0 slower, 1 faster", "1 missing", "gone");
  save_scaled(1e-6);
  EXPECT_EQ(Json::parse(run(line + "--compare @old.json --json", 1).out)["comparison"]["slower"], 1);
  save_scaled(0.25);
  EXPECT_WORDS(run("report - -o @a.html --compare @old.json", 1, results.dump()).out, "+300.0%");
  run("report - -o @a.html --compare @old.json --tolerance 400", 0, results.dump());
}

TEST_F(Report, BadRequestsAreRefusedBeforeAnythingRuns) {
  folder.write("w.csv", "m,n,k\n4,6,8\n");
  folder.write("other.json", R"({"rows": [{"name": "a", "key": "another", "us": 1}]})");
  folder.write("later.json", R"({"version": 2, "rows": []})");
  folder.write("text.json", R"({"rows": [{"name": "a", "us": "fast"}]})");
  const std::map<std::string, std::string> causes{{"bench @w.csv --tune --html @w.csv", "is an input"},
                                                  {"bench @w.csv --tune --html @absent/a.html", "cannot be written"},
                                                  {"bench @w.csv --tune --html @a --csv @a", "both"},
                                                  {"bench @w.csv --tune --csv @", "is a folder"},
                                                  {"bench @w.csv --tune --compare @other.json", "none of these"},
                                                  {"bench @w.csv --tune --compare @w.csv", "w.csv: it is not JSON"},
                                                  {"report @later.json -o @a.html", "version is 2"},
                                                  {"report @text.json -o @a.html", "rows[0].us"},
                                                  {"report @other.json --tune -o @a.html", "need a workload"},
                                                  {"report -o @a.html", "no tuned problem"}};
  for (const auto& [line, cause] : causes) EXPECT_WORDS(run(line, 2).err, cause) << line;
  EXPECT_FALSE(std::filesystem::exists(sandbox.database()));
}

}  // namespace
}  // namespace strop::test
