// The commands on graph files.
#include <nlohmann/json.hpp>

#include "formats/npy.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class GraphCommands : public DeviceTest {
 protected:
  Finished run(const std::string& line, const std::vector<std::string>& more) const {
    return run_strop(sandbox(), line + " --device " + GetParam(), more);
  }

  nlohmann::json json(const std::string& line, const std::vector<std::string>& more) const {
    const Finished finished = run(line + " --json", more);
    EXPECT_EQ(finished.status, 0) << line << "\n" << finished;
    return nlohmann::json::parse(finished.out);
  }

  std::string path(const char* name) const { return sandbox().directory() / name; }

  std::string block = source_directory() / "examples/bottleneck.json";
};

TEST_P(GraphCommands, ExplainShowsWhatIsFused) {
  const nlohmann::json explained = json("explain", {block});
  EXPECT_EQ(explained["launches"], 3);
  EXPECT_EQ(explained["rows"].back()["nodes"], nlohmann::json({"conv3", "norm", "sum", "y"}));
  EXPECT_EQ(explained["rows"].back()["source"], "heuristic");
  EXPECT_WORDS(run("explain", {block}).out, "conv1+bias1+relu1", explained["rows"].back().value("kernel", "?"));
  EXPECT_EQ(json("compile", {block})["rows"].back()["kernel"], explained["rows"].back()["kernel"]);
}

TEST_P(GraphCommands, TuneSavesABuiltGraphThatRunsWithoutTheDatabase) {
  const nlohmann::json tuned = json("tune --budget 1 --engines native", {"--save", path("built.json"), block});
  ASSERT_EQ(tuned["rows"].size(), 3);
  EXPECT_GT(tuned["rows"].back()["us"], 0);
  EXPECT_EQ(json("explain", {block})["rows"].back()["source"], "database");
  for (const std::string command : {"explain", "run"}) {
    const nlohmann::json later = json(command, {"--db", path("other.db"), path("built.json")});
    EXPECT_EQ(later["rows"].back()["kernel"], tuned["rows"].back()["kernel"]);
    EXPECT_EQ(later["rows"].back()["source"], "named");
    EXPECT_EQ(later["workspace_bytes"], tuned["workspace_bytes"]);
    EXPECT_EQ(later.value("verified", false), command == "run");
  }
}

TEST_P(GraphCommands, RunReadsAndWritesArrays) {
  Graph graph;
  const TensorId x = graph.input({.name = "x", .shape = {2, 2}, .layout = Layout::column_major});
  graph.output(graph.activation(graph.matmul(x, x), relu), {"y"});
  const std::string file = sandbox().directory().write("square.json", graph.to_json());
  formats::write_npy(path("x.npy"), {{2, 2}, {1, -2, 3, 4}}, f32);
  EXPECT_EQ(json("run", {file, "--input", "x=" + path("x.npy"), "--output", "y=" + path("y.npy")})["verified"], true);
  EXPECT_EQ(formats::read_npy(path("y.npy")).values, (std::vector<float>{0, 0, 15, 10}));
}

TEST_P(GraphCommands, BenchAndReportShowWhereTheTimeGoes) {
  Graph graph;
  TensorId x = graph.input({.shape = {16, 16}});
  for (int layer = 0; layer < 3; ++layer) x = graph.softmax(graph.matmul(x, x));
  graph.output(graph.elementwise("exp", {graph.cumsum(x, -1, "sums")}, "power"));
  const std::string file = sandbox().directory().write("layers.json", graph.to_json());
  const nlohmann::json result = json("report --engines native", {file, "-o", path("page.html")});
  std::map<std::string, int> launches;
  double percent = 0;
  for (const nlohmann::json& kind : result["summary"]["operations"]) {
    launches[kind["name"]] = kind["launches"];
    percent += kind.value("percent", 0.0);
  }
  EXPECT_EQ(launches, (std::map<std::string, int>{{"cumsum", 1}, {"gemm", 3}, {"pointwise", 1}, {"softmax", 3}}));
  EXPECT_NEAR(percent, 100, 1e-6);
  EXPECT_TRUE(std::filesystem::exists(path("page.html")));
  EXPECT_WORDS(run("bench --engines native", {file}).out, "longest steps", "all steps");
  EXPECT_WORDS(run("explain", {file}).out, "power: it does not join sums");
}

TEST_P(GraphCommands, BadInputIsNamed) {
  const auto refusal = [&](const std::string& line, const std::vector<std::string>& more) {
    const Finished finished = run(line, more);
    EXPECT_EQ(finished.status, 2) << finished;
    return finished.err;
  };
  const std::string cut = sandbox().directory().write("cut.json", R"({"format": "strop-graph", "ver)");
  EXPECT_WORDS(refusal("run", {cut}), "cut.json: it is not JSON");
  EXPECT_WORDS(refusal("run", {block, "--input", "y=y.npy"}), "--input is 'y=y.npy'", "x, w1");
  EXPECT_WORDS(refusal("explain", {block, cut}), "cannot be given with other workloads");
  EXPECT_WORDS(refusal("explain --kernel absent", {block}), "conv1+bias1+relu1", "absent");
  EXPECT_WORDS(refusal("tune gemm m=1 n=1 k=1", {"--save", path("built.json")}), "--save needs a graph");
}

STROP_TEST_ON_EACH_DEVICE(GraphCommands);

}  // namespace
}  // namespace strop::test
