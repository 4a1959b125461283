// The JSON of graphs and of built graphs, and what the made-up families of plugins/toys show of a build.
#include <atomic>

#include "graph/bench.hpp"
#include "plugins/toys/toys.hpp"
#include "runtime/text_file.hpp"
#include "support/dice.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

std::string fixture(const std::string& name) {
  return detail::read_text_file(source_directory() / "tests/data" / name);
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

Graph with_nodes(const std::string& nodes, const std::string& outputs = R"("y")") {
  return Graph::from_json(R"({"format": "strop-graph", "version": 1, "inputs": [{"name": "x", "shape": [2, 2]}],)"
                          R"("nodes": [)" +
                          nodes + R"(], "outputs": [)" + outputs + "]}");
}

TEST(GraphFiles, VersionOneIsReadAndWrittenBackAsItWas) {
  const Graph graph = Graph::load(source_directory() / "tests/data/graph_v1.json");
  EXPECT_EQ(graph.to_json(), fixture("graph_v1.json"));
  EXPECT_EQ(graph.inputs(), (std::vector<TensorId>{1, 2, -1, 3}));
  EXPECT_EQ(graph.tensor(2), (Tensor{f32, {6, 2, 3, 3}, {20, 9, 3, 1}, 4, true}));
  EXPECT_EQ(graph.tensor(graph.id("leak")), nhwc(bf16, {2, 6, 4, 3}));
  EXPECT_EQ(graph.tensor(-2), nchw(f32, {2, 4, 10, 8}));
  EXPECT_EQ(fusion_of(graph), "conv+norm+leak mix+gate+y y to channels last up dx dw");
  const Measurement result = graph.build(Sandbox().context().device("cpu"), {.kernel = "cpu_reference"}).verify();
  EXPECT_TRUE(result.ok()) << result.reason;
}

TEST(GraphFiles, NodesMayComeInAnyOrder) {
  const Graph graph = with_nodes(R"({"name": "y", "op": "ReLU", "inputs": "sum"},  // Comments are allowed.
                                    {"name": "sum", "op": "add", "inputs": ["x", "x"]})");
  EXPECT_EQ(fusion_of(graph), "sum+y");
}

TEST(GraphFiles, ErrorsNameTheNodeOrTheTensor) {
  const std::string y = R"({"name": "y", "op": "relu", "inputs": ["x"]})";
  EXPECT_ERROR(with_nodes(R"({"name": "y", "op": "add", "inputs": ["a", "a"]},
                             {"name": "a", "op": "add", "inputs": ["x", "b"]},
                             {"name": "b", "op": "relu", "inputs": ["a"]})"),
               invalid_argument, "a cycle: a reads b, which reads a");
  EXPECT_ERROR(with_nodes(replaced(y, "\"x\"", "\"y\"")), invalid_argument, "a cycle: y reads y");
  EXPECT_ERROR(with_nodes(replaced(y, "\"x\"", "\"z\"")), invalid_argument, "y reads 'z', which is no input or node");
  EXPECT_ERROR(with_nodes(replaced(y, "relu", "spool")), invalid_argument, "y: nodes[0].op is \"spool\"", "matmul");
  EXPECT_ERROR(with_nodes(replaced(y, "relu", "add")), invalid_argument, "y: nodes[0].inputs", "the names of a, b");
  EXPECT_ERROR(with_nodes(replaced(y, "}", R"(, "slope": 1})")), invalid_argument, "y: nodes[0].slope is unknown");
  EXPECT_ERROR(with_nodes(replaced(y, R"("relu")", R"("leaky_relu", "slope": NaN)")), invalid_argument, "NaN in line");
  EXPECT_ERROR(with_nodes(y + "," + y), invalid_argument, "two tensors are named 'y'");
  EXPECT_ERROR(with_nodes(y, R"("z")"), invalid_argument, "the output 'z' is no node");
  EXPECT_ERROR(with_nodes(y, R"("y", "y")"), invalid_argument, "y is listed twice");
  EXPECT_ERROR(with_nodes(y, R"({"name": "y", "shape": [4]})"), invalid_argument, "y is declared with shape [4]");
  EXPECT_ERROR(with_nodes(y, R"({"name": "y", "id": 1.5})"), invalid_argument, "y: outputs[0].id", "whole number");
  EXPECT_ERROR(Graph::from_json(R"({"format": "strop-graph", "version": 2})"), invalid_argument, "version 2");
  const TemporaryDirectory directory;
  EXPECT_ERROR(Graph::load(directory.write("cut.json", fixture("graph_v1.json").substr(0, 300))), invalid_argument,
               "cut.json: it is not JSON");
}

TEST(GraphFiles, DamageGivesAGraphOrAnError) {
  Dice dice(5);
  const std::string whole = fixture("graph_v1.json");
  int read = 0;
  int refused = 0;
  for (int round = 0; round < (low_effort() ? 300 : 3000); ++round) {
    const std::string text = dice.damaged(whole, "0123456789-9e. xyw");
    try {
      const Graph graph = Graph::from_json(text);
      graph.steps();
      ASSERT_EQ(Graph::from_json(graph.to_json()).to_json(), graph.to_json()) << text;
      ++read;
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::invalid_argument) << error.what() << text;
      ++refused;
    }
  }
  EXPECT_GT(read, 0);
  EXPECT_GT(refused, 0);
}

/// The fixture holds relu(x · w) with a config of toy_fast that no selection would pick.
class BuiltGraphFiles : public testing::Test {
 protected:
  std::string kernel_of(const std::string& text, const PlanOptions& options = {}) const {
    const GraphPlan plan = GraphPlan::from_json(text, cpu, options);
    EXPECT_EQ(GraphBench(cpu, plan, {{"x", {1, 2}}, {"w", {3, -4, 5, -6}}}).run()["y"], (std::vector<float>{13, 0}));
    return plan.steps().back().plan->candidate().name();
  }

  Sandbox sandbox;
  Device cpu = Context(with_plugin(sandbox, "toys")).device("cpu");
  std::string foreign = fixture("built_graph_v1.json");
  std::string own = replaced(replaced(foreign, "Zilog Z80", cpu.target().model), "z80", cpu.target().architecture);
};

TEST_F(BuiltGraphFiles, VersionOneKeepsItsChoice) {
  EXPECT_EQ(kernel_of(own), "toy_fast:gear=1,tile=8");
  EXPECT_EQ(GraphPlan::from_json(own, cpu).to_json(), own);
}

TEST_F(BuiltGraphFiles, OnAnotherModelItIsBuiltFromTheGraph) {
  EXPECT_EQ(kernel_of(foreign), "toy_fast:gear=3,tile=16");
  EXPECT_WORDS(sandbox.warnings(), "built for Zilog Z80", "built again");
}

TEST_F(BuiltGraphFiles, AKernelThatIsGoneOrRuledOutIsChosenAgain) {
  EXPECT_EQ(kernel_of(own, {.engines = Engines::vendor}), "toy_vendor:algorithm=0");
  EXPECT_WORDS(sandbox.warnings(), "toy_fast:gear=1,tile=8 is not used", "native kernels are left out");
  cpu = sandbox.context().device("cpu");
  EXPECT_FALSE(kernel_of(own).starts_with("toy"));
  EXPECT_WORDS(sandbox.warnings(), "no family named 'toy_fast'");
}

// The toys refuse any binary but their own, and this file has another.
TEST_F(BuiltGraphFiles, AFamilyThatHasChangedCompilesTheSameConfig) {
  std::string older = replaced(own, R"("version":"1")", R"("version":"0")");
  older = replaced(replaced(older, "636f006465", "6f6c64"), "7fa926be372089e7", "9c9231f21fe3f9c7");
  EXPECT_EQ(kernel_of(older), "toy_fast:gear=1,tile=8");
  EXPECT_EQ(GraphPlan::from_json(older, cpu).to_json(), own);
}

TEST_F(BuiltGraphFiles, ADamagedKernelIsRefusedByItsStep) {
  for (const auto& [from, to] : {std::pair{"636f006465", "636f006466"}, {"636f006465", "63z"}, {"gear=1", "gear=2"}}) {
    EXPECT_ERROR(kernel_of(replaced(own, from, to)), invalid_argument, "product+y: its saved kernel is damaged");
    EXPECT_EQ(fusion_of(Graph::from_json(replaced(own, from, to))), "product+y");
  }
  EXPECT_ERROR(kernel_of(replaced(own, R"("binary":0)", R"("binary":1)")), invalid_argument, "product+y", "index");
}

TEST_F(BuiltGraphFiles, WhereNoFamilyTakesAProgramItsStepsRunApartAndStaySo) {
  Graph graph;
  const TensorId x = graph.input("x", {f32, {4, 4}});
  graph.output(graph.multiply(graph.matmul(x, x), graph.input("s", {f32, {4}})));
  EXPECT_EQ(graph.build(cpu).launches(), 1);
  const GraphPlan apart = graph.build(cpu, {.kernel = "toy_fast"});
  EXPECT_EQ(apart.launches(), 2);
  EXPECT_EQ(GraphPlan::from_json(apart.to_json(), cpu).to_json(), apart.to_json());
}

TEST(GraphBuilds, EachDistinctProblemIsBuiltOnce) {
  const Sandbox sandbox;
  Context::Options options = with_plugin(sandbox, "toys");
  std::atomic<int> loads = 0;
  options.plan_cache_size = 0;
  options.log_level = LogLevel::info;
  options.log = [&](LogLevel /*level*/, std::string_view message) { loads += message == "toy loaded" ? 1 : 0; };
  Graph graph;
  TensorId flow = graph.input({.shape = {1, 1}});
  const TensorId w = graph.input({.name = "w", .shape = {1, 1}, .constant = true});
  const std::string x = graph.name(flow);
  for (int layer = 0; layer < 50; ++layer) {
    flow = graph.activation(graph.matmul(flow, w), leaky_relu, {.slope = layer == 7 ? 3.F : 1.F});
  }
  graph.output(flow, {"y"});
  const Device cpu = Context(options).device("cpu");
  const GraphPlan plan = graph.build(cpu);
  EXPECT_EQ(loads, 1);

  // Each step still has its own slope, and the weights are needed only to prepare them.
  GraphBench bench(cpu, plan, {{x, {-2}}, {"w", {1}}});
  const GraphPlan ready = plan.prepare(bench.pointers());
  bench.pointers().erase(w);
  ready.execute(bench.pointers(), bench.workspace());
  EXPECT_EQ(bench.outputs()["y"], std::vector<float>{-6});
}

TEST(GraphBuilds, VerifyNamesTheStepOfAFaultyKernel) {
  const Sandbox sandbox;
  const Device cpu = Context(with_plugin(sandbox, "faulty")).device("cpu");
  const Graph graph = with_nodes(R"({"name": "y", "op": "matmul", "inputs": ["x", "x"]})");
  EXPECT_TRUE(graph.build(cpu, {.kernel = "faultless"}).verify().ok());
  const Measurement result = graph.build(cpu, {.kernel = "drops_a_tap"}).verify();
  EXPECT_EQ(result.outcome, Outcome::wrong_result);
  EXPECT_WORDS(result.reason, "y: d at offset");
}

}  // namespace
}  // namespace strop::test
