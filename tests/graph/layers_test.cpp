// Norms, pooling and numbers in a graph: what joins them, and what must not.
#include <gmock/gmock.h>

#include "graph/step.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> labels_of(const Graph& graph) {
  std::vector<std::string> labels;
  for (const GraphStep& step : graph.steps()) {
    if (!step.once) labels.push_back(detail::label_of(step));
  }
  return labels;
}

/// With `read_early`, a node reads the sum before the norm's result is scaled.
Graph residual_block(bool read_early) {
  Graph graph;
  const TensorId sum = graph.add(graph.input("x", {f32, {6, 40}}), graph.input("skip", {f32, {6, 40}}), "sum");
  const TensorId norm = graph.layer_norm(sum, {.name = "norm"});
  if (read_early) graph.output(graph.elementwise("multiply", {sum, graph.number(2)}, "twice"));
  graph.output(graph.multiply(norm, graph.input("gate", {f32, {40}}), "gated"));
  if (!read_early) graph.output(graph.elementwise("subtract", {graph.number(2), sum}, "rest"));
  return graph;
}

TEST(GraphLayers, ANormTakesTheAdditionBeforeItAndTheStepsAfterIt) {
  EXPECT_THAT(labels_of(residual_block(false)), ElementsAre("sum+norm+gated", "rest"));
  EXPECT_THAT(labels_of(residual_block(true)), ElementsAre("sum+norm", "twice", "gated"));
}

TEST(GraphLayers, AProductTakesASquareButNoSine) {
  Graph graph;
  const TensorId x = graph.input("x", {f32, {8, 8}});
  const TensorId square = graph.elementwise("power", {graph.matmul(x, x, "product"), graph.number(2)}, "square");
  graph.output(graph.elementwise("sin", {square}, "sine"));
  EXPECT_THAT(labels_of(graph), ElementsAre("product+square", "sine"));
}

TEST(GraphLayers, ANumberCannotStandAlone) {
  Graph graph;
  const TensorId two = graph.number(2);
  EXPECT_ERROR(graph.output(two), invalid_argument, "a number cannot be an output");
  EXPECT_ERROR(graph.add(two, two), invalid_argument, "must be no number");
  EXPECT_ERROR(graph.reshape(two, {1}), invalid_argument, "a number can only be an operand of an elementwise");
  EXPECT_ERROR(graph.number(NAN), invalid_argument, "must be a number");
  EXPECT_ERROR(graph.elementwise("softmax", {two}), invalid_argument, "no elementwise node 'softmax'");
}

TEST(GraphLayers, ResNet50TakesALaunchForEachProductAndEachPooling) {
  Graph graph({.dtype = f16});
  const auto constant = [&](Dims shape) {
    return graph.input({.shape = std::move(shape), .layout = Layout::channels_last, .constant = true});
  };
  const auto layer = [&](TensorId x, std::int64_t filters, std::int64_t taps, std::int64_t stride) {
    const TensorId y = graph.conv(x, constant({filters, graph.tensor(x).shape[1], taps, taps}),
                                  {.stride = {stride}, .padding = {taps / 2}});
    return graph.batch_norm(y,
                            {"", constant({filters}), constant({filters}), constant({filters}), constant({filters})});
  };
  TensorId x = graph.input({.shape = {8, 3, 224, 224}, .layout = Layout::channels_last});
  x = graph.pool(graph.activation(layer(x, 64, 7, 2), relu), Pooling::max,
                 {.window = {3}, .stride = {2}, .padding = {1}});
  for (std::int64_t width = 64; const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      const std::int64_t stride = block == 0 && width > 64 ? 2 : 1;
      const TensorId skip = block == 0 ? layer(x, 4 * width, 1, stride) : x;
      x = graph.activation(layer(graph.activation(layer(x, width, 1, 1), relu), width, 3, stride), relu);
      x = graph.activation(graph.add(layer(x, 4 * width, 1, 1), skip), relu);
    }
    width *= 2;
  }
  x = graph.reshape(graph.pool(x, Pooling::average, {.size = {1}}), {8, -1});
  graph.output(graph.add(graph.matmul(x, constant({2048, 1000})), constant({1000})));
  EXPECT_EQ(labels_of(graph).size(), 56);
}

TEST(GraphLayers, OperandsKeepTheirRolesInAFileWhereEarlierOnesAreLeftOut) {
  Graph graph;
  const TensorId x = graph.input("x", {f32, {2, 3, 5, 8}});
  const TensorId shifted = graph.layer_norm(x, {.bias = graph.input("bias", {f32, {8}})});
  graph.output(graph.attention(shifted, x, x,
                               {.causal = Causal::bottom_right, .lengths = graph.input("lengths", {DType::i32, {2}})}));
  const Graph loaded = Graph::from_json(graph.to_json());
  const std::vector<GraphStep> steps = loaded.steps();
  ASSERT_EQ(steps.size(), 2);
  EXPECT_THAT(steps[0].problem.key(),
              testing::AllOf(testing::HasSubstr(" bias="), testing::Not(testing::HasSubstr("weight"))));
  EXPECT_EQ(steps[1].problem.key(), graph.steps()[1].problem.key());
  EXPECT_WORDS(steps[1].problem.key(), "lengths=i32", "bottom_right");
  const Sandbox sandbox;
  EXPECT_EQ(loaded.build(sandbox.context().device("cpu")).verify().reason, "");
}

class GraphLayersOn : public DeviceTest {};

TEST_P(GraphLayersOn, AreVerifiedFusedAndUnfused) {
  for (const Graph& graph : {residual_block(false), Graph::from_json(residual_block(true).to_json())}) {
    for (const Fusion fusion : {Fusion::on, Fusion::off})
      EXPECT_EQ(graph.build(device(), {}, fusion).verify().reason, "");
  }
}

TEST_P(GraphLayersOn, AStepThatCannotBeCheckedRunsUntuned) {
  Graph graph;
  const TensorId difference =
      graph.elementwise("subtract", {graph.input("a", {f32, {512}}), graph.input("b", {f32, {512}})});
  graph.output(graph.elementwise("log", {difference}));
  EXPECT_EQ(graph.build(device(), {.select = Select::tune}).steps()[0].plan->source(), Source::heuristic);
  EXPECT_WORDS(sandbox().warnings(), "it runs untuned");
}

STROP_TEST_ON_EACH_DEVICE(GraphLayersOn);

}  // namespace
}  // namespace strop::test
