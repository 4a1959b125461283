#include "graph/runner.hpp"

#include <gtest/gtest.h>

#include "graph/bench.hpp"

namespace strop::test {
namespace {

using Runner = DeviceTest;

TEST_P(Runner, RepeatedRunsSeeNewValuesAndNewAddresses) {
  Graph graph;
  const TensorId x = graph.input({.name = "x", .shape = {4}});
  const TensorId step = graph.input({.name = "step", .shape = {4}, .constant = true});
  TensorId y = x;
  for (int i = 0; i < 2; ++i) y = graph.cumsum(graph.add(y, step));
  graph.output(y, {.name = "y"});
  const GraphPlan plan = graph.build(device());
  const std::array<float, 4> steps{1, 0, 0, 0};
  detail::GraphRunner runner(device(), plan, {x, y}, {.on_host = {{step, std::as_bytes(std::span(steps))}}}, nullptr);

  const Values inputs = random_inputs(graph);
  std::array benches{GraphBench(device(), plan, inputs), GraphBench(device(), plan, inputs)};
  for (int round = 0; round < 10; ++round) {
    GraphBench& bench = benches.at(round % 2);
    const auto first = static_cast<float>(round);
    bench.write("x", {first - 1, 0, 0, 0});
    runner.run(std::array{bench.pointers().at(x), bench.pointers().at(y)}, bench.workspace(), nullptr);
    EXPECT_EQ(bench.outputs().at("y"), (std::vector{first + 1, 2 * first + 1, 3 * first + 1, 4 * first + 1}));
  }
  EXPECT_EQ(runner.bundled_runs(), device().target().platform == "cuda" ? 6 : 0);
}

STROP_TEST_ON_EACH_DEVICE(Runner);

}  // namespace
}  // namespace strop::test
