// Each command's JSON, table and exit status.
#include <nlohmann/json.hpp>
#include <set>

#include "formats/npy.hpp"
#include "plugins/toys/toys.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

using Json = nlohmann::json;

constexpr std::string_view layers =
    "name,op,dtype,m,n,c,h,w,k,r,s,pad,epilogue\n"
    "first,conv,f16,,2,8,6,6,16,3,3,1,bias_relu\n"
    "second,gemm,f16,24,32,,,,40,,,,none\n";

Json json_of(const Sandbox& sandbox, const std::string& line, const std::vector<std::string>& more = {},
             int status = 0) {
  const Finished finished = run_strop(sandbox, line + " --json", more, layers);
  EXPECT_EQ(finished.status, status) << line << "\n" << finished;
  return Json::parse(finished.out);
}

class Commands : public testing::Test {
 protected:
  Json json(const std::string& line, const std::vector<std::string>& more = {}, int status = 0) const {
    return json_of(sandbox, line, more, status);
  }
  Finished run(const std::string& line, const std::vector<std::string>& more = {}) const {
    return run_strop(sandbox, line, more, layers);
  }

  Sandbox sandbox;
};

class CommandsOn : public DeviceTest {
 protected:
  Json rows(const std::string& line) const {
    Json found = json_of(sandbox(), line + " - --device " + GetParam())["rows"];
    EXPECT_EQ(found.size(), 2);
    return found;
  }
};

TEST_P(CommandsOn, DevicesListsIt) {
  const Json devices = json_of(sandbox(), "devices")["devices"];
  EXPECT_EQ(std::ranges::count(devices, Json(GetParam()), [](const Json& each) { return each["id"]; }), 1);
  EXPECT_WORDS(run_strop(sandbox(), "devices").out, GetParam(), device().target().model, "embedded");
}

TEST_P(CommandsOn, RunVerifies) {
  for (const Json& row : rows("run")) EXPECT_EQ(row["verified"], true) << row;
}

TEST_P(CommandsOn, CheckPassesEveryFamilyOnTheEdgeCases) {
  if (low_effort()) GTEST_SKIP() << "it takes every family";
  const Json report = json_of(sandbox(), "check --device " + GetParam());
  EXPECT_EQ(report["failures"], Json::array());
  EXPECT_GT(std::ranges::count_if(report["families"], [](const Json& each) { return each["passed"] > 0; }), 10);
}

TEST_F(Commands, CheckNamesAFaultyFamilyAndItsCase) {
  const ScopedVariable plugins("STROP_PLUGIN_PATH", toy_plugin("faulty"));
  EXPECT_EQ(json("check - --device cpu --kernel faultless")["families"][0]["passed"], 2);
  const Finished finished = run("check - --device cpu --kernel misses_an_edge");
  EXPECT_EQ(finished.status, 1);
  EXPECT_WORDS(finished.out, "misses_an_edge", "on first", "2 cases, 2 failures");
  EXPECT_WORDS(run("check --device cpu --kernel absent").err, "cpu has no family named 'absent'");
}

TEST_P(CommandsOn, TuneStoresWhatExplainThenFinds) {
  for (const Json& row : rows("explain")) EXPECT_EQ(row["source"], "heuristic");
  const Json tuned = rows("tune --budget 1 --engines native");
  const Json explained = rows("explain");
  for (std::size_t index = 0; index < tuned.size(); ++index) {
    EXPECT_GT(tuned[index]["us"], 0);
    EXPECT_EQ(explained[index]["kernel"], tuned[index]["kernel"]);
    EXPECT_EQ(explained[index]["source"], "database");
  }
  for (const Json& row : rows("tune --budget 1 --engines native")) EXPECT_EQ(row["evaluations"], 0);
  for (const Json& row : rows("explain --db " + (sandbox().directory() / "other.db").string())) {
    EXPECT_EQ(row["source"], "heuristic");
  }
}

TEST_P(CommandsOn, TuneCompilesAheadButNothingTwice) {
  if (GetParam() == "cpu") GTEST_SKIP() << "the CPU compiles nothing";
  const ScopedVariable log("STROP_LOG", "info");
  const ScopedVariable cache("STROP_TEST_CACHE_DIR", sandbox().directory() / "empty");
  const Finished tuned = run_strop(sandbox(), "tune - --engines native --budget 1 --device " + GetParam(), {}, layers);
  ASSERT_EQ(tuned.status, 0) << tuned;
  std::set<std::string> keys;
  constexpr std::string_view mark = "compiled ";
  int ahead = 0;
  for (std::size_t at = tuned.err.find(mark); at != std::string::npos; at = tuned.err.find(mark, at + 1)) {
    EXPECT_TRUE(keys.insert(tuned.err.substr(at + mark.size(), 32)).second) << tuned;
    ahead += tuned.err.substr(0, at).ends_with("worker: ") ? 0 : 1;
  }
  EXPECT_GE(keys.size(), 3U);
  EXPECT_GE(ahead, 2) << "a candidate of each row is compiled before the worker needs it\n" << tuned;
}

TEST_P(CommandsOn, BenchGivesTimesAndTheFloor) {
  const Json timed = rows("bench --engines native");
  EXPECT_EQ(timed[1]["name"], "second");
  for (const Json& row : timed) {
    EXPECT_TRUE(row.at("kernel").is_string());
    EXPECT_GT(row.at("us"), 0);
    EXPECT_GT(row.at("floor_us"), 0);
    EXPECT_TRUE(row.at("peer_us").is_null());
    EXPECT_EQ(row.at("verified"), true);
  }
}

TEST_P(CommandsOn, CompileNeedsOnlyTheArchitecture) {
  const Json compiled = json_of(sandbox(), "compile - --arch " + device().target().architecture)["rows"];
  ASSERT_EQ(compiled.size(), 2);
  for (const Json& row : compiled) EXPECT_TRUE(row.at("kernel").is_string());
}

STROP_TEST_ON_EACH_DEVICE(CommandsOn);

TEST_F(Commands, DevicesSaysWhyAPluginDidNotLoad) {
  const ScopedVariable path("STROP_PLUGIN_PATH", toy_plugin("wrong_abi"));
  const Json plugin = json("devices")["plugins"][1];
  EXPECT_EQ(plugin["loaded"], false);
  EXPECT_WORDS(plugin["reason"].get<std::string>(), "ABI version 2");
}

TEST_F(Commands, KernelsFilters) {
  const ScopedVariable path("STROP_PLUGIN_PATH", toy_plugin("toys"));
  const auto names = [&](const std::string& filter) {
    std::string text;
    for (const Json& family : Json(json("kernels --device cpu " + filter)["families"]))
      text += family["name"].get<std::string>() + " ";
    return text;
  };
  EXPECT_EQ(names("--kernel toy_fast:gear=1"), "toy_fast ");
  EXPECT_EQ(names("--kernel toy_vendor --engines vendor"), "toy_vendor ");
  EXPECT_EQ(names("--kernel toy_vendor --engines native"), "");
  EXPECT_EQ(names("--kernel toy_fast --op conv"), "");
  EXPECT_EQ(names("--kernel toy_elsewhere"), "");
  EXPECT_WORDS(run("kernels").out, "family", "cpu_packed_gemm", "conv,gemm");
}

TEST_F(Commands, ListGivesNumbersAsNumbers) {
  const Json problems = json("list -")["problems"];
  ASSERT_EQ(problems.size(), 2);
  EXPECT_EQ(problems[0]["pad_h"], 1);
  EXPECT_EQ(problems[0]["epilogue"], "bias_relu");
  EXPECT_EQ(problems[1]["m"], 24);
  EXPECT_EQ(json("list gemm m=1 n=2 k=3 alpha=0.5")["problems"][0]["alpha"], 0.5);
  EXPECT_WORDS(run("list -").out, "GFLOP", "first", "2×8×6×6");
}

TEST_F(Commands, WarningsStayOffStandardOutput) {
  const Finished listed = run("list --json", {sandbox.directory().write("w.csv", "m,n,k,owner\n1,2,3,ann\n")});
  EXPECT_WORDS(listed.err, "warning", "'owner'");
  EXPECT_TRUE(Json::accept(listed.out)) << listed;
}

TEST_F(Commands, ListStatesWhatWasJoinedAndSkipped) {
  std::string log = "rocblas-bench -m 8\nrocblas-bench -m 8\n";
  for (int line = 0; line < 30; ++line) log += "rocblas-bench -r f64_r\n";
  const std::string file = sandbox.directory().write("log.txt", log);
  const Finished listed = run("list", {file});
  EXPECT_WORDS(listed.out, "1 problem; 1 repeat joined, 30 skipped");
  EXPECT_WORDS(listed.err, "skipped " + file + ":3: --precision is 'f64_r'", "skipped 30 problems in all");
  const Json document = json("list", {file});
  EXPECT_EQ(document["problems"][0]["count"], 2);
  EXPECT_EQ(document["skipped"].at(29)["line"], 32);
}

TEST_F(Commands, ExplainTakesEachPolicyAndGivesRefusals) {
  const ScopedVariable path("STROP_PLUGIN_PATH", toy_plugin("toys"));
  const std::string line = "explain gemm m=4 n=6 k=8 --device cpu ";
  const auto chosen = [&](const std::string& more) { return json(line + more)["rows"][0]["kernel"]; };
  const std::string set = sandbox.directory().write("set.json", KernelSet{{.family = "toy_wild"}}.to_json());
  EXPECT_EQ(chosen(""), "toy_fast:gear=3,tile=16");
  EXPECT_EQ(chosen("--select priority"), "toy_favoured:gear=2");
  EXPECT_EQ(chosen("--workspace-limit 0"), "toy_fast:gear=2,tile=8");
  EXPECT_EQ(chosen("--no-strict-nonfinite --kernel-set " + set), "toy_wild:trait=spreading");
  EXPECT_EQ(chosen("--allow-nondeterministic"), "toy_wild:trait=nondeterministic");
  EXPECT_WORDS(run(line + "--all").out, "source: heuristic", "toy_picky: needs 13 rows, got 4");
  EXPECT_TRUE(json(line + "--kernel toy_picky", {}, 1)["rows"][0]["kernel"].is_null());
}

TEST_F(Commands, BenchTimesTheVendorBesideIt) {
  const ScopedVariable path("STROP_PLUGIN_PATH", toy_plugin("toys"));
  const Json row = json("bench gemm m=4 n=6 k=8 --device cpu --tune --budget 1")["rows"][0];
  EXPECT_EQ(row["source"], "database");
  EXPECT_EQ(row["peer_kernel"], "toy_vendor:algorithm=0");
  EXPECT_GT(row["peer_us"], 0);
  EXPECT_WORDS(run("bench gemm m=4 n=6 k=8 --device cpu").out, "µs", "GB/s", "geometric mean");
}

TEST_F(Commands, RunReadsAndWritesNpyInLogicalOrder) {
  const TemporaryDirectory& folder = sandbox.directory();
  formats::write_npy(folder / "a.npy", {{1, 2}, {10, 1}}, f32);
  formats::write_npy(folder / "b.npy", {{2, 3}, {1, 2, 3, 4, 5, 6}}, f32);
  const auto file = [&](const std::string& name, const char* stem) {
    return name + "=" + (folder / stem).string() + ".npy";
  };
  const std::string line = "run gemm m=1 n=3 k=2 layout=nt dtype=f16 --device cpu";
  json(line + " --big-endian --fortran-order",
       {"--input", file("a", "a"), "--input", file("b", "b"), "--output", file("d", "d")});
  EXPECT_EQ(formats::read_npy(folder / "d.npy").values, (std::vector<float>{14, 25, 36}));
  EXPECT_WORDS(folder.read("d.npy"), "'>f2'", "True");
  const Finished wrong = run(line, {"--input", file("a", "b")});
  EXPECT_EQ(wrong.status, 2);
  EXPECT_WORDS(wrong.err, "b.npy", "shape [2, 3]");
}

TEST_F(Commands, AFailedCheckExitsWithOne) {
  const ScopedVariable path("STROP_PLUGIN_PATH", toy_plugin("faulty"));
  const std::string rest = " gemm m=4 n=6 k=8 --device cpu --kernel drops_a_tap";
  for (const std::string command : {"run", "bench"})
    EXPECT_EQ(json(command + rest, {}, 1)["rows"][0]["verified"], false);
  EXPECT_TRUE(json("tune" + rest, {}, 1)["rows"][0]["us"].is_null());
}

TEST_F(Commands, BadInputExitsWithTwoAndNamesTheCause) {
  const std::map<std::string, std::string> causes{{"", "Usage"},
                                                  {"frobnicate", "frobnicate"},
                                                  {"run", "WORKLOAD"},
                                                  {"run absent.csv", "absent.csv"},
                                                  {"list gemm m=4 n=4", "k is missing"},
                                                  {"run conv c=6 w=4 k=4 groups=4", "6 channels"},
                                                  {"run - --frobnicate", "--frobnicate"},
                                                  {"run - --device tpu", "tpu"},
                                                  {"run - --engines all", "--engines"},
                                                  {"run - --kernel retired", "retired"},
                                                  {"run - --kernel-set absent.json", "absent.json"},
                                                  {"run - --input x=x.npy", "one problem"},
                                                  {"explain - --arch z80", "z80"},
                                                  {"explain - --select best", "--select"},
                                                  {"tune - --budget-seconds -1", "--budget-seconds"},
                                                  {"tune - --budget 0", "--budget"}};
  for (const auto& [line, cause] : causes) {
    const Finished finished = run(line);
    EXPECT_EQ(finished.status, 2) << line << "\n" << finished;
    EXPECT_EQ(finished.out, "") << line;
    EXPECT_WORDS(finished.err, cause) << line;
  }
  EXPECT_FALSE(std::filesystem::exists(sandbox.database()));
}

TEST_F(Commands, HelpAndVersionSucceed) {
  EXPECT_EQ(run("--version").out, std::string(version()) + "\n");
  const Finished help = run("bench --help");
  EXPECT_EQ(help.status, 0);
  EXPECT_WORDS(help.out, "--tune", "--json");
}

}  // namespace
}  // namespace strop::test
