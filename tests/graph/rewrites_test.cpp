// What the graph makes of the patterns that models have, and that each gives what its nodes give one by one.
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/bench.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

using testing::HasSubstr;

/// Shorthand for writing models.
struct Model : Graph {
  explicit Model(DType dtype = f32) : Graph({.dtype = dtype}) {}

  TensorId given(Dims shape, std::optional<Layout> layout = {}) {
    return input({.name = "x" + std::to_string(inputs().size()), .shape = std::move(shape), .layout = layout});
  }
  TensorId weights(Dims shape, bool constant = true) {
    return input({.name = "w" + std::to_string(inputs().size()), .shape = std::move(shape), .constant = constant});
  }
  TensorId apply(const char* function, const std::vector<TensorId>& operands) {
    return elementwise(function, operands);
  }
  TensorId with(const char* function, TensorId x, double value) {
    return apply(function, {x, number(static_cast<float>(value))});
  }
  TensorId mean(TensorId x, Dims axes) {
    return reduce(x, Reduction::mean, {.axes = std::move(axes), .keep_dims = true});
  }
  TensorId layer(TensorId x, std::int64_t filters, std::int64_t taps = 3) {
    return add(conv(x, weights({filters, tensor(x).shape[1], taps, taps}), {.padding = {taps / 2}}),
               weights({filters, 1, 1}));
  }
  /// As PyTorch spells it, with the rows flattened around the product.
  TensorId linear(TensorId x, std::int64_t columns, bool bias = true, bool constant = true) {
    Dims shape = tensor(x).shape;
    const std::int64_t depth = std::exchange(shape.back(), columns);
    const TensorId product = matmul(reshape(x, {-1, depth}), transpose(weights({columns, depth}, constant), {1, 0}));
    return reshape(bias ? add(product, weights({columns})) : product, shape);
  }
  TensorId spelt_norm(TensorId x, const Dims& axes) {
    const TensorId centred = apply("subtract", {x, mean(x, axes)});
    return apply("divide", {centred, apply("sqrt", {with("add", mean(with("power", centred, 2), axes), 1e-5)})});
  }
  /// Of two sequences with four heads, five queries and seven keys.
  TensorId scores() { return matmul(given({2, 4, 5, 8}), transpose(given({2, 4, 7, 8}), {0, 1, 3, 2})); }
  TensorId mixed(TensorId scores) { return matmul(softmax(scores), given({2, 4, 7, 6})); }
  Graph giving(TensorId result) {
    output(result, {.name = "y"});
    return *this;
  }
};

std::string operations_of(std::span<const GraphStep> steps) {
  std::string text;
  for (const GraphStep& step : steps) {
    if (step.once) continue;
    text += std::string(text.empty() ? "" : " ") + std::string(step.problem.operation());
    for (const auto& [name, values, word] : step.problem.attributes())
      text += name == "activation" ? ":" + word : name == "gated" ? ":gated" : "";
  }
  return text;
}

Graph transformer_block(DType dtype, std::int64_t tokens, std::int64_t width, bool constant = true) {
  Model m(dtype);
  const TensorId x = m.given({2, tokens, width});
  const TensorId normal = m.rms_norm(x, {.weight = m.weights({width})});
  std::vector<TensorId> heads;
  for (const bool bias : {true, false, true})
    heads.push_back(m.transpose(m.reshape(m.linear(normal, width, bias, constant), {2, tokens, 4, -1}), {0, 2, 1, 3}));
  const TensorId mixed =
      m.matmul(m.softmax(m.with("multiply", m.matmul(heads[0], m.transpose(heads[1], {0, 1, 3, 2})), 0.25)), heads[2]);
  const TensorId middle =
      m.add(x, m.linear(m.reshape(m.transpose(mixed, {0, 2, 1, 3}), {2, tokens, width}), width, false, constant));
  const TensorId again = m.rms_norm(middle, {.weight = m.weights({width})});
  const TensorId gate = m.linear(again, 3 * width, false, constant);
  const TensorId hidden =
      m.multiply(m.multiply(gate, m.apply("sigmoid", {gate})), m.linear(again, 3 * width, false, constant));
  return m.giving(m.add(middle, m.linear(hidden, width, false, constant)));
}

Graph squeezed_block(DType dtype, const Dims& image) {
  Model m(dtype);
  const TensorId x = m.given(image, Layout::channels_last);
  const TensorId factors = m.activation(m.layer(m.pool(x, Pooling::average, {.size = {1}}), image[1], 1), sigmoid);
  return m.giving(m.layer(m.multiply(x, factors), 24, 1));
}

Graph decoder_block(DType dtype, const Dims& image, Layout layout) {
  Model m(dtype);
  const TensorId x = m.given(image, layout);
  TensorId y = x;
  for (int half = 0; half < 2; ++half) y = m.layer(m.activation(m.group_norm(y, image[1] / 4), silu), image[1]);
  return m.giving(m.layer(m.add(y, x), 8));
}

struct Pattern {
  const char* operations;
  Graph (*make)(Model);
};

const Pattern patterns[] = {
    {"layer_norm",
     [](Model m) {
       return m.giving(m.add(m.multiply(m.spelt_norm(m.given({3, 5, 40}), {-1}), m.weights({40})), m.weights({40})));
     }},
    {"layer_norm",
     [](Model m) {
       return m.giving(m.multiply(m.spelt_norm(m.given({2, 12, 3, 5}), {1}), m.weights({12, 1, 1})));
     }},
    {"group_norm",
     [](Model m) {
       return m.giving(m.spelt_norm(m.given({2, 6, 3, 5}), {2, 3}));
     }},
    {"group_norm:silu",
     [](Model m) {
       const TensorId x = m.given({2, 12, 3, 5}, Layout::channels_last);
       return m.giving(m.activation(m.reshape(m.spelt_norm(m.reshape(x, {2, 4, -1}), {2}), {2, 12, 3, 5}), silu));
     }},
    {"layer_norm",
     [](Model m) {
       const TensorId x = m.given({6, 40});
       const TensorId mean = m.with("divide", m.reduce(x, Reduction::sum, {.axes = {1}, .keep_dims = true}), 40);
       const TensorId variance = m.apply("subtract", {m.mean(m.multiply(x, x), {1}), m.multiply(mean, mean)});
       return m.giving(
           m.multiply(m.with("power", m.with("add", variance, 1e-6), -0.5), m.apply("subtract", {x, mean})));
     }},
    {"rms_norm",
     [](Model m) {
       const TensorId x = m.cast(m.given({6, 40}), f32);
       return m.giving(
           m.multiply(m.weights({40}),
                      m.multiply(x, m.apply("rsqrt", {m.with("add", m.mean(m.with("power", x, 2), {-1}), 1e-6)}))));
     }},
    {"softmax",
     [](Model m) {
       const TensorId x = m.given({4, 9, 5});
       const TensorId power =
           m.apply("exp", {m.apply("subtract", {x, m.reduce(x, Reduction::max, {.axes = {1}, .keep_dims = true})})});
       return m.giving(m.apply("divide", {power, m.reduce(power, Reduction::sum, {.axes = {1}, .keep_dims = true})}));
     }},
    {"softmax",
     [](Model m) {
       const TensorId x = m.given({4, 9});
       return m.giving(m.apply(
           "subtract",
           {x, m.apply("log", {m.reduce(m.apply("exp", {x}), Reduction::sum, {.axes = {1}, .keep_dims = true})})}));
     }},
    {"attention",
     [](Model m) {
       return m.giving(m.mixed(m.add(m.with("divide", m.scores(), 3), m.given({2, 1, 1, 7}))));
     }},
    {"pointwise attention",
     [](Model m) {
       return m.giving(m.mixed(m.with("multiply", m.add(m.given({5, 7}), m.scores()), 0.5)));
     }},
    {"attention",
     [](Model m) {
       return m.giving(m.mixed(m.apply(
           "select", {m.triangular_mask(5, 7, {.upper = true, .diagonal = 3}), m.number(-INFINITY), m.scores()})));
     }},
    {"pointwise attention",
     [](Model m) {
       return m.giving(m.mixed(m.apply("select", {m.with("less", m.given({5, 7}), 0), m.scores(), m.number(-1e9F)})));
     }},
    // Batched products around a reshape, and heads that are repeated.
    {"attention",
     [](Model m) {
       const auto repeated = [&m] {
         return m.reshape(m.expand(m.given({2, 2, 1, 7, 8}), {2, 2, 3, 7, 8}), {12, 7, 8});
       };
       const TensorId q = m.reshape(m.with("multiply", m.given({2, 6, 5, 8}), 0.5), {12, 5, 8});
       const TensorId scores = m.reshape(m.matmul(q, m.transpose(repeated(), {0, 2, 1})), {2, 6, 5, 7});
       const TensorId weights = m.reshape(m.softmax(m.add(scores, m.given({5, 7}))), {12, 5, 7});
       return m.giving(m.matmul(weights, repeated()));
     }},
    // Four windows in each of three images, with a bias for each head and a mask for each window.
    {"pointwise attention",
     [](Model m) {
       const TensorId bias = m.transpose(m.given({5, 7, 2}), {2, 0, 1});
       const TensorId scores = m.add(m.matmul(m.given({12, 2, 5, 8}), m.given({12, 2, 8, 7})), bias);
       const TensorId masked = m.add(m.reshape(scores, {3, 4, 2, 5, 7}), m.given({1, 4, 1, 5, 7}));
       return m.giving(m.matmul(m.softmax(m.reshape(masked, {12, 2, 5, 7})), m.given({12, 2, 7, 6})));
     }},
    {"attention",
     [](Model m) {
       const TensorId scores =
           m.add(m.matmul(m.given({3, 4, 2, 5, 8}), m.given({3, 4, 2, 8, 7})), m.given({4, 2, 1, 7}));
       return m.giving(m.matmul(m.softmax(scores), m.given({3, 4, 2, 7, 6})));
     }},
    // The heads of a packed projection, by way of a shape that strides cannot express.
    {"attention",
     [](Model m) {
       std::vector<TensorId> heads = m.split(m.given({5, 2, 72}), {24, 24, 24}, 2);
       for (TensorId& each : heads) each = m.reshape(m.transpose(m.reshape(each, {5, 6, 8}), {1, 0, 2}), {2, 3, 5, 8});
       return m.giving(m.attention(heads[0], heads[1], heads[2]));
     }},
    {"pointwise softmax",
     [](Model m) {
       const TensorId once = m.reshape(m.transpose(m.given({4, 6, 5}), {2, 0, 1}), {10, 2, 6});
       return m.giving(m.softmax(m.reshape(m.transpose(once, {2, 1, 0}), {12, 10})));
     }},
    {"pointwise softmax",
     [](Model m) {
       return m.giving(m.softmax(m.reshape(m.transpose(m.reshape(m.given({6, 4}), {4, 6}), {1, 0}), {24})));
     }},
    {"pointwise",
     [](Model m) {
       const TensorId x = m.transpose(m.given({2, 5, 3, 16}), {0, 2, 1, 3});
       const std::vector<TensorId> halves = m.split(x, {8, 8}, -1);
       const TensorId rotated = m.concatenate({m.apply("negate", {halves[1]}), halves[0]}, -1);
       return m.giving(m.add(m.multiply(x, m.weights({5, 16})), m.multiply(rotated, m.weights({5, 16}))));
     }},
    {"pointwise attention",
     [](Model m) {
       const TensorId seen = m.with("less", m.given({2, 1, 1, 7}), 0.9);
       const TensorId bias = m.apply("select", {seen, m.number(0), m.number(-INFINITY)});
       return m.giving(m.mixed(m.add(m.scores(), m.expand(bias, {2, 1, 5, 7}))));
     }},
    // As ONNX has PyTorch's attention, with zeros in the place of NaN.
    {"attention",
     [](Model m) {
       const TensorId weights = m.softmax(m.scores());
       const TensorId guarded = m.apply("select", {m.apply("not_equal", {weights, weights}), m.number(0), weights});
       return m.giving(m.matmul(guarded, m.given({2, 4, 7, 6})));
     }},
    // Not attention.
    {"gemm softmax gemm",
     [](Model m) {
       return m.giving(m.matmul(m.softmax(m.scores(), {.axis = 2}), m.given({2, 4, 7, 6})));
     }},
    {"gemm softmax gemm",
     [](Model m) {
       return m.giving(m.matmul(m.output(m.softmax(m.scores())), m.given({2, 4, 7, 6})));
     }},
    {"gemm:gelu",
     [](Model m) {
       const TensorId x = m.linear(m.given({2, 5, 16}), 24);
       return m.giving(
           m.with("multiply",
                  m.multiply(x, m.with("add", m.apply("erf", {m.with("divide", x, std::numbers::sqrt2)}), 1)), 0.5));
     }},
    {"gemm:gelu_tanh",
     [](Model m) {
       const TensorId x = m.linear(m.given({2, 5, 16}), 24);
       const TensorId inner =
           m.with("multiply", m.add(x, m.with("multiply", m.with("power", x, 3), 0.044715)), 0.7978845608);
       return m.giving(m.multiply(m.with("multiply", x, 0.5), m.with("add", m.apply("tanh", {inner}), 1)));
     }},
    // Not GELU, and not a norm.
    {"pointwise",
     [](Model m) {
       const TensorId x = m.given({40});
       return m.giving(
           m.multiply(m.with("multiply", x, 0.5), m.with("add", m.apply("erf", {m.with("multiply", x, 0.7)}), 1)));
     }},
    {"pointwise reduce pointwise pointwise",
     [](Model m) {
       const TensorId x = m.given({8, 8});
       return m.giving(m.multiply(m.given({8, 8}), m.apply("rsqrt", {m.mean(m.multiply(x, x), {1})})));
     }},
    {"pointwise",
     [](Model m) {
       return m.giving(m.add(m.multiply(m.given({4, 8}), m.given({8})), m.multiply(m.given({4, 8}), m.given({8}))));
     }},
    {"gemm",
     [](Model m) {
       const TensorId x = m.linear(m.given({2, 5, 16}), 24);
       return m.giving(m.apply("select", {m.with("less", x, 0), m.with("multiply", x, 0.1),
                                          m.apply("clamp", {x, m.number(0), m.number(0.5F)})}));
     }},
    {"conv",
     [](Model m) {
       return m.giving(m.conv(m.pad(m.given({2, 4, 6, 6}), {.before = {0, 1}, .after = {1, 2}}),
                              m.weights({8, 4, 3, 3}), {.stride = {2}, .padding = {1}}));
     }},
    {"pad conv",
     [](Model m) {
       return m.giving(m.layer(m.pad(m.given({2, 4, 6, 6}), {.before = {1, 1}, .value = 1}), 8));
     }},
    {"conv_transpose",
     [](Model m) {
       return m.giving(m.layer(m.resize(m.given({2, 16, 5, 6}, Layout::channels_last), {10, 18}), 16));
     }},
    {"pointwise",
     [](Model m) {
       return m.giving(m.add(m.resize(m.given({2, 8, 3, 4}), {6, 12}), m.given({2, 8, 6, 12})));
     }},
    {"gemm:gelu:gated",
     [](Model m) {
       const std::vector<TensorId> halves = m.split(m.linear(m.given({2, 9, 32}), 96), {48, 48}, -1);
       return m.giving(m.multiply(halves[0], m.activation(halves[1], gelu)));
     }},
    {"gemm",
     [](Model m) {
       const TensorId image = m.given({2, 16, 3, 4}, Layout::channels_last);
       const TensorId scaled = m.multiply(m.linear(m.transpose(image, {0, 2, 3, 1}), 16), m.weights({16}));
       return m.giving(m.add(m.transpose(scaled, {0, 3, 1, 2}), image));
     }},
};

TEST(Rewrites, GiveEachPatternItsSteps) {
  for (const auto& [operations, make] : patterns) EXPECT_EQ(operations_of(make(Model()).steps()), operations);
}

TEST(Rewrites, ATransformerBlockTakesSixLaunchesBesidesItsAttention) {
  EXPECT_EQ(operations_of(transformer_block(f16, 16, 64).steps()),
            "rms_norm gemm attention gemm rms_norm gemm:silu:gated gemm");
}

TEST(Rewrites, AChannelsFirstModelIsConvertedOnceAtEachEnd) {
  const std::vector<GraphStep> steps = decoder_block(f16, {2, 16, 8, 8}, Layout::row_major).steps();
  std::string layouts;
  for (const GraphStep& step : steps) {
    for (const char* role : {"x", "y"}) {
      if (!step.once && step.problem.operation() != "pointwise")
        layouts += step.problem.tensor(role).strides[1] == 1 ? 'L' : 'F';
    }
  }
  EXPECT_EQ(operations_of(steps), "pointwise group_norm:silu conv group_norm:silu conv conv");
  EXPECT_EQ(layouts, "LLLLLLLLLF");
}

TEST(Rewrites, SayWhyTheyDidNotApply) {
  const auto notes_of = [](const Graph& graph) {
    std::string all;
    for (const GraphStep& step : graph.steps()) {
      for (const std::string& note : step.notes) all += note + "\n";
    }
    return all;
  };
  EXPECT_THAT(notes_of(transformer_block(f16, 16, 64, false)),
              testing::AllOf(HasSubstr("share its input, as its weights are not constant"),
                             HasSubstr("only if their weights are constant")));
  Model m;
  const TensorId small = m.pool(m.given({1, 4, 8, 8}), Pooling::max, {.name = "small", .window = {2}});
  const TensorId active = m.output(m.activation(small, relu, {.name = "active"}));
  EXPECT_EQ(notes_of(m.giving(m.elementwise("exp", {active}, "power"))),
            "active: it does not join small, as that takes no elementwise steps\ny: it does not join active, as that "
            "is an output\n");
}

class RewritesOn : public DeviceTest {
 protected:
  /// Gives the fused plan.
  GraphPlan expect_unchanged(const Graph& graph, double tolerance) {
    const Values inputs = random_inputs(graph);
    const GraphPlan fused = graph.build(device());
    const Values outputs = GraphBench(device(), fused, inputs).run();
    // The emulator takes seconds to compile each of the small steps.
    const Device plain = context().device("cpu");
    EXPECT_TRUE(agree(outputs, GraphBench(plain, graph.build(plain, {}, Fusion::off), inputs).run(), tolerance))
        << fused.explain();
    const GraphPlan loaded = GraphPlan::from_json(fused.to_json(), device());
    EXPECT_EQ(operations_of(loaded.steps()), operations_of(fused.steps()));
    EXPECT_EQ(GraphBench(device(), loaded, inputs).run(), outputs);
    return fused;
  }

  bool is_quick() const { return low_effort() && GetParam() != "cpu"; }
  bool is_hopper() { return device().target().architecture == "sm_90" && !low_effort(); }
};

TEST_P(RewritesOn, KeepEachPatternsResult) {
  for (const auto& [operations, make] : std::span(patterns).last(is_quick() ? 4 : std::size(patterns)))
    expect_unchanged(make(Model()), 2e-5);
}

TEST_P(RewritesOn, KeepATransformerBlocksResult) {
  if (is_quick()) GTEST_SKIP() << "it has many kernels";
  for (const DType dtype : {f32, f16}) {
    const GraphPlan plan = expect_unchanged(transformer_block(dtype, 24, 128), dtype == f32 ? 2e-5 : 5e-3);
    EXPECT_EQ(plan.launches(), 6 + 1) << plan.explain();
    EXPECT_EQ(plan.verify().reason, "");
  }
}

TEST_P(RewritesOn, AnExcitationsScaleRidesOnTheNextConvolution) {
  const bool cpu = GetParam() == "cpu";
  const bool small = low_effort() && device().target().architecture != "sm_90";  // There it pays only on a large image.
  const GraphPlan plan =
      expect_unchanged(squeezed_block(cpu ? f32 : f16, {4, 96, small ? 7 : 56, 28}), cpu ? 2e-5 : 5e-3);
  const bool rides = device().target().platform != "hip";
  EXPECT_EQ(operations_of(plan.steps()), rides ? "pool conv:sigmoid conv" : "pool conv:sigmoid pointwise conv")
      << plan.explain();
}

TEST_P(RewritesOn, ALoneConvolutionWithItsResidualNeedsNoCopy) {
  Model m;
  const TensorId x = m.given({2, 8, 6, 6});
  EXPECT_EQ(expect_unchanged(m.giving(m.activation(m.add(m.layer(x, 8), x), relu)), 2e-5).launches(), 1);
}

TEST_P(RewritesOn, KeepAChannelsFirstDecodersResult) {
  if (is_quick()) GTEST_SKIP() << "it has many kernels";
  EXPECT_EQ(expect_unchanged(decoder_block(f32, {2, 16, 8, 8}, Layout::row_major), 5e-5).verify().reason, "");
}

TEST_P(RewritesOn, AConvolutionAppliesTheNormBeforeIt) {
  if (!is_hopper()) GTEST_SKIP() << "it pays only on a large image";
  const GraphPlan plan = expect_unchanged(decoder_block(f16, {2, 32, 512, 512}, Layout::channels_last), 1e-2);
  EXPECT_THAT(plan.explain(), HasSubstr("it is applied here"));
  EXPECT_EQ(plan.verify().reason, "");
}

TEST_P(RewritesOn, ANormsStatisticsDoNotCancelWhereAConvolutionGathersThem) {
  if (!is_hopper()) GTEST_SKIP() << "only Hopper's convolutions gather statistics";
  Model m(bf16);
  const TensorId image = m.conv(m.given({1, 64, 256, 256}, Layout::channels_last), m.weights({128, 64, 1, 1}));
  const TensorId raised =
      m.output(m.add(image, m.input({.name = "level", .dtype = f32, .shape = {128, 1, 1}})), {.dtype = f32});
  m.output(m.group_norm(raised, 32), {.name = "y", .dtype = f32});
  const GraphPlan plan = m.build(device());
  ASSERT_THAT(plan.explain(), HasSubstr("its statistics are gathered here"));
  Values inputs = random_inputs(m);
  inputs["level"].assign(128, 10'000);
  EXPECT_TRUE(agree(GraphBench(device(), plan, inputs).run(),
                    GraphBench(device(), m.build(device(), {}, Fusion::off), inputs).run(), 5e-3));
  const std::vector<float> y = GraphBench(device(), plan, inputs).run()["y"];
  EXPECT_NEAR(std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / static_cast<double>(y.size()), 1, 1e-3);
}

TEST_P(RewritesOn, AKeyCacheIsUpdatedInPlaceUnlessItsOldValuesAreStillRead) {
  for (const bool read_later : {false, true}) {
    Graph graph;
    const TensorId cache = graph.input("cache", {f32, {4, 2}});
    const TensorId updated = graph.output(
        graph.scatter(cache, graph.range(1, {.start = 2}), graph.input("new", {f32, {1, 2}})), {.name = "y"});
    graph.output(graph.add(updated, read_later ? cache : updated), {.name = "sum"});
    GraphBench bench(device(), graph.build(device()), {{"cache", {1, 2, 3, 4, 5, 6, 7, 8}}, {"new", {9, 10}}});
    EXPECT_EQ(bench.run()["y"], (std::vector<float>{1, 2, 3, 4, 9, 10, 7, 8}));
    bench.write("new", {-1, -2});
    bench.pointers()[cache] = bench.pointers()[updated];
    if (read_later) {
      EXPECT_ERROR(bench.run(), invalid_argument, "the output y overlaps cache");
    } else {
      EXPECT_EQ(bench.run()["y"], (std::vector<float>{1, 2, 3, 4, -1, -2, 7, 8}));
    }
  }
}

STROP_TEST_ON_EACH_DEVICE(RewritesOn);

}  // namespace
}  // namespace strop::test
