// Views, concatenations and further outputs: their values, and that they launch no more than they must.
#include <cmath>
#include <cstring>
#include <numeric>

#include "graph/bench.hpp"
#include "support/dice.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

/// A tensor of a graph beside its values in row-major order, which the views below work out by their definitions.
struct Twin {
  TensorId id;
  Dims shape;
  std::vector<float> values;

  float at(const Dims& index) const {
    return values[std::inner_product(index.begin(), index.end(), row_major(f32, shape).strides.begin(), 0L)];
  }
};

template <class ValueAt>
Twin twin_of(TensorId id, const Dims& shape, ValueAt value_at) {
  Twin twin{id, shape, {}};
  for (std::int64_t position = 0; position < element_count({f32, shape}); ++position) {
    Dims index = shape;
    for (std::int64_t dim = std::ssize(shape), rest = position; dim-- > 0; rest /= shape[dim])
      index[dim] = rest % shape[dim];
    twin.values.push_back(value_at(index));
  }
  return twin;
}

Twin any_view(Graph& graph, const Twin& x, Dice& dice) {
  const std::int64_t axis = dice.between(0, std::ssize(x.shape) - 1);
  Dims shape = x.shape;
  switch (dice.between(0, 4)) {
    case 0: {
      Dims order(shape.size());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[axis], order.back());
      std::swap(shape[axis], shape.back());
      return twin_of(graph.transpose(x.id, order), shape, [&](Dims index) {
        std::swap(index[axis], index.back());
        return x.at(index);
      });
    }
    case 1: {
      const std::int64_t begin = dice.between(0, std::min<std::int64_t>(shape[axis], 2));
      const std::int64_t step = dice.between(1, 2);
      shape[axis] = (shape[axis] - begin + step - 1) / step;
      return twin_of(graph.slice(x.id, {.axis = axis, .begin = begin, .step = step}), shape, [&](Dims index) {
        index[axis] = begin + index[axis] * step;
        return x.at(index);
      });
    }
    case 2: {
      shape = {std::gcd(std::ssize(x.values), dice.pick({1, 2, 3, 4})), 1, -1};
      const TensorId id = graph.reshape(x.id, shape);
      shape.back() = std::ssize(x.values) / shape[0];
      return {id, shape, x.values};
    }
    case 3: {
      shape[axis] *= 2;
      return twin_of(graph.concatenate({x.id, graph.add(x.id, x.id)}, axis), shape, [&](Dims index) {
        const float factor = index[axis] < x.shape[axis] ? 1 : 2;
        index[axis] %= x.shape[axis];
        return factor * x.at(index);
      });
    }
    default:
      return twin_of(graph.activation(x.id, relu), shape,
                     [&](const Dims& index) { return std::max(x.at(index), 0.F); });
  }
}

class Views : public DeviceTest {
 protected:
  Graph graph;
};

TEST_P(Views, RandomOnesGiveTheElementsOfTheirDefinitions) {
  for (int seed = 0; seed < (GetParam() == "cpu" ? (low_effort() ? 60 : 400) : low_effort() ? 1 : 40); ++seed) {
    Dice dice(seed);
    graph = {};
    const TensorId x = graph.input({.name = "x",
                                    .shape = {2, 3, 4},
                                    .layout = dice.pick({Layout::row_major, Layout::channels_last}),
                                    .constant = dice.one_in(4)});
    const Values inputs = random_inputs(graph, seed);
    std::vector<Twin> twins{{x, {2, 3, 4}, inputs.at("x")}};
    Values expected;
    for (std::int64_t count = dice.between(1, 6); count > 0; --count) {
      twins.push_back(
          any_view(graph, twins[dice.one_in(4) ? dice.between(0, std::ssize(twins) - 1) : twins.size() - 1], dice));
      if (count != 1 && !dice.one_in(4)) continue;
      graph.output(twins.back().id, {.layout = dice.one_in(3) ? std::optional(Layout::column_major) : std::nullopt});
      expected[graph.name(twins.back().id)] = twins.back().values;
    }
    const GraphPlan plan = Graph::from_json(graph.to_json()).build(device());
    ASSERT_EQ(GraphBench(device(), plan, inputs).run(), expected) << graph.to_json() << plan.explain();
    ASSERT_EQ(plan.verify().reason, "") << graph.to_json();
  }
}

TEST_P(Views, HeadsAreSplitAndJoinedWithoutALaunch) {
  const TensorId x = graph.input("x", {f32, {6, 16}});
  const TensorId both = graph.reshape(graph.matmul(x, graph.input("w", {f32, {16, 32}})), {6, 2, 4, 4});
  const auto heads = [&](std::int64_t which, Dims order) {
    return graph.transpose(graph.reshape(graph.slice(both, {.axis = 1, .begin = which, .end = which + 1}), {6, 4, 4}),
                           std::move(order));
  };
  const TensorId scores = graph.matmul(heads(0, {1, 0, 2}), heads(1, {1, 2, 0}));
  graph.output(graph.reshape(graph.transpose(scores, {1, 0, 2}), {6, -1}));
  EXPECT_EQ(fusion_of(graph), "matmul matmul");
  EXPECT_EQ(graph.build(device()).verify().reason, "");
}

TEST_P(Views, ProducersWriteStraightIntoAConcatenation) {
  const TensorId x = graph.input("x", nhwc(f32, {2, 4, 3, 3}));
  const TensorId w = graph.input("w", nhwc(f32, {4, 4, 1, 1}));
  const TensorId first = graph.activation(graph.conv(x, w), relu);
  const TensorId y = graph.output(graph.concatenate({first, graph.conv(first, w), x}, 1));
  EXPECT_EQ(graph.tensor(y), nhwc(f32, {2, 12, 3, 3}));
  EXPECT_EQ(fusion_of(graph), "conv+relu conv concatenate");
  const GraphPlan plan = graph.build(device());
  EXPECT_EQ(plan.workspace_bytes(), 0);
  EXPECT_EQ(plan.verify().reason, "");
}

TEST_P(Views, AnRmsNormGivesItsSecondOutputOnlyWhereItIsUsed) {
  graph = Graph({.dtype = f16});
  const TensorId y = graph.rms_norm(graph.input({.name = "x", .shape = {2, 2}, .constant = true}), {.eps = 3.5F});
  const TensorId inverse = graph.result(y, "inverse_deviation");
  graph.output(graph.add(y, y), {"twice"});
  EXPECT_EQ(graph.steps().at(0).problem.find("inverse_deviation"), nullptr);
  graph.output(inverse, {"inverse"});
  EXPECT_EQ(graph.tensor(inverse), row_major(f32, {2}));
  const GraphPlan plan = Graph::from_json(graph.to_json()).build(device());
  EXPECT_TRUE(agree(GraphBench(device(), plan, {{"x", {3, -4, 0, 1}}}).run(),
                    {{"twice", {1.5F, -2, 0, 1}}, {"inverse", {0.25F, 0.5F}}}, 1e-6));
  EXPECT_EQ(plan.verify().reason, "");
}

TEST_P(Views, AnyOperationIsANodeInAnyOfItsTypes) {
  graph = Graph::from_json(R"({"format": "strop-graph", "version": 1, "dtype": "f16",
    "inputs": [{"name": "a", "dtype": "i64", "shape": [2]}, {"name": "b", "dtype": "i64", "shape": [1]},
               {"name": "u", "dtype": "u8", "shape": [2]}, {"name": "v", "dtype": "u8", "shape": [1]}],
    "nodes": [{"name": "keys", "op": "merge", "inputs": ["a", "b", "u", "v"], "descending": true},
              {"name": "values", "op": "result", "inputs": ["keys"], "output": "values"}],
    "outputs": ["values"]})");
  const auto bytes = [](const auto& values) {
    const auto view = std::as_bytes(std::span(values));
    return std::vector(view.begin(), view.end());
  };
  using Small = std::vector<std::uint8_t>;
  HostData data{{"a", bytes(Dims{9, 1})},
                {"b", bytes(Dims{5})},
                {"u", bytes(Small{1, 2})},
                {"v", bytes(Small{3})},
                {"values", {}}};
  const GraphPlan plan = graph.build(device());
  EXPECT_EQ(plan.verify(&data).reason, "");
  EXPECT_EQ(data["values"], bytes(Small{1, 3, 2}));
  EXPECT_EQ(plan.verify().reason, "");
}

STROP_TEST_ON_EACH_DEVICE(Views);

TEST(ViewNodes, ThatAreWrongAreRefusedWithTheirCause) {
  Graph graph;
  const TensorId x = graph.input("x", {f32, {2, 3}});
  const TensorId y = graph.rms_norm(x, {"y"});
  EXPECT_ERROR(graph.reshape(x, {4, -1}), invalid_argument, "reshape(x)", "[4, -1] cannot hold the 6 elements");
  EXPECT_ERROR(graph.reshape(x, {-1, -1}), invalid_argument, "reshape(x)");
  EXPECT_ERROR(graph.transpose(x, {0, 0}), invalid_argument, "order is [0, 0]");
  EXPECT_ERROR(graph.slice(x, {.axis = 2}), invalid_argument, "no axis 2");
  EXPECT_ERROR(graph.slice(x, {.step = 0}), invalid_argument, "step is 0");
  EXPECT_ERROR(graph.concatenate({}, 0), invalid_argument, "one piece or more");
  EXPECT_ERROR(graph.concatenate({x, graph.input("z", {f32, {3, 2}})}, 0), invalid_argument, "z has shape [3, 2]");
  EXPECT_ERROR(graph.result(y, "y"), invalid_argument, "y has no further output named 'y'");
  EXPECT_ERROR(graph.result(x, "inverse_deviation"), invalid_argument, "x has no further output");
  graph.result(y, "inverse_deviation", "first");
  EXPECT_ERROR(graph.result(y, "inverse_deviation"), invalid_argument, "the same result as first");
  EXPECT_ERROR(graph.add(x, graph.input("n", {DType::f64, {3}})), invalid_argument, "n has type f64");
  EXPECT_EQ(graph.tensor(graph.slice(x, {.axis = -1, .begin = -2, .end = 9})).shape, (Dims{2, 2}));
}

}  // namespace
}  // namespace strop::test
