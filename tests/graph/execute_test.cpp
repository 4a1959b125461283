// Built graphs on each device: their values, their memory and their checks.
#include <cmath>
#include <ctime>
#include <latch>
#include <nlohmann/json.hpp>
#include <numeric>
#include <thread>

#include "formats/npy.hpp"
#include "graph/allocations.hpp"
#include "graph/bench.hpp"
#include "runtime/parallel.hpp"
#include "support/dice.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

/// relu(batch_norm(conv(x, w) + bias) + x), and the same again with the first as its input.
Graph two_blocks(bool constant = true) {
  Graph graph;
  const TensorId x = graph.input("x", nhwc(f32, {2, 4, 3, 3}));
  const TensorId w = graph.input({.name = "w", .shape = {4, 4, 1, 1}, .constant = constant});
  const TensorId bias = graph.input({.name = "bias", .shape = {4, 1, 1}, .constant = constant});
  const auto vector = [&](const char* name) {
    return graph.input({.name = name, .shape = {1, 4, 1, 1}, .constant = constant});
  };
  const BatchNormNode norm{"", vector("gamma"), vector("beta"), vector("mean"), vector("variance"), 0.25F};
  const auto block = [&](TensorId from, const char* name) {
    return graph.activation(graph.add(graph.batch_norm(graph.add(graph.conv(from, w), bias), norm), from), relu,
                            {name});
  };
  graph.output(block(block(x, "inner"), "y"));
  return graph;
}

Values two_blocks_by_hand(const Values& in) {
  const auto block = [&](const std::vector<float>& x) {
    std::vector<float> y(x.size());
    for (std::size_t index = 0; index < y.size(); ++index) {
      const std::size_t k = index / 9 % 4;
      double sum = in.at("bias")[k];
      for (std::size_t c = 0; c < 4; ++c) sum += x[index - k * 9 + c * 9] * in.at("w")[k * 4 + c];
      sum = (sum - in.at("mean")[k]) / std::sqrt(in.at("variance")[k] + 0.25) * in.at("gamma")[k] + in.at("beta")[k];
      y[index] = static_cast<float>(std::max(0.0, sum + x[index]));
    }
    return y;
  };
  return {{"y", block(block(in.at("x")))}};
}

/// Nodes of every kind that keep one shape, so that any may follow any other.
class RandomGraph {
 public:
  RandomGraph(std::uint64_t seed, DType dtype) : dice_(seed), graph_({.dtype = dtype}) {
    images_.push_back(input("x", shape_, false));
    for (std::int64_t count = dice_.between(2, 10); count > 0; --count) {
      images_.push_back(any_node());
      if (count == 1 || dice_.one_in(8)) graph_.output(images_.back(), {.layout = any_layout()});
    }
  }

  const Graph& graph() const { return graph_; }

 private:
  Layout any_layout() { return dice_.one_in(4) ? Layout::row_major : Layout::channels_last; }
  TensorId any_image() { return images_[dice_.between(0, std::ssize(images_) - 1)]; }

  TensorId input(const std::string& role, Dims shape, bool constant) {
    return graph_.input({.name = role + std::to_string(graph_.inputs().size()),
                         .shape = std::move(shape),
                         .layout = any_layout(),
                         .constant = constant});
  }

  TensorId weights(Dims shape) {
    const TensorId w = input("w", std::move(shape), !dice_.one_in(4));
    return dice_.one_in(6) ? graph_.activation(w, leaky_relu, {.slope = 0.5F}) : w;
  }

  TensorId any_node() {
    const TensorId x = dice_.one_in(6) ? any_image() : images_.back();
    const ConvNode same{.padding = {1}};
    switch (images_.size() == 1 ? dice_.between(0, 3) : dice_.between(0, 17)) {
      case 0:
        if (dice_.one_in(3)) return graph_.conv_backward_data(x, weights({8, 8, 3, 3}), shape_, same);
        return graph_.conv_transpose(x, weights({8, 8, 3, 3}), same);
      case 1:
      case 2: return graph_.conv(x, weights({8, 8, 3, 3}), same);
      case 3: return graph_.matmul(x, weights({5, 5}));
      case 4:
      case 5: return add_batch_norm(graph_, x, !dice_.one_in(4));
      case 6:
      case 7: return graph_.activation(x, static_cast<Activation>(dice_.between(1, 8)), {.slope = 0.25F});
      case 8: return graph_.multiply(graph_.activation(x, sigmoid), x);
      case 9: return graph_.rms_norm(x, {.weight = input("b", {5}, dice_.one_in(2)), .eps = 1});
      case 10:
      case 11: return any_view(x);
      default: return any_arithmetic(x);
    }
  }

  TensorId any_view(TensorId x) {
    if (dice_.one_in(3)) return graph_.reshape(graph_.transpose(x, {0, 1, 3, 2}), shape_);
    const std::int64_t axis = dice_.between(0, 3);
    const TensorId head = graph_.slice(any_image(), {.axis = axis, .end = 1});
    return graph_.concatenate({graph_.activation(graph_.slice(x, {.axis = axis, .begin = 1}), relu), head}, axis);
  }

  TensorId any_arithmetic(TensorId x) {
    const Dims shape = dice_.pick<Dims>({{8, 1, 1}, {1, 8, 1, 1}, {5}, {}, {2, 1, 4, 1}, shape_});
    TensorId other = dice_.one_in(4) ? any_image() : input("b", shape, dice_.one_in(2));
    if (dice_.one_in(2)) std::swap(x, other);
    return dice_.one_in(3) ? graph_.multiply(x, other) : graph_.add(x, other);
  }

  const Dims shape_{2, 8, 4, 5};
  Dice dice_;
  Graph graph_;
  std::vector<TensorId> images_;
};

class Graphs : public DeviceTest {
 protected:
  Values run(const Graph& graph, const Values& inputs, Fusion fusion = Fusion::on) const {
    return GraphBench(device(), graph.build(device(), {}, fusion), inputs).run();
  }
};

TEST_P(Graphs, GiveTheValuesOfTheDefinitions) {
  for (const bool constant : {true, false}) {
    const Graph graph = two_blocks(constant);
    const Values inputs = random_inputs(graph);
    EXPECT_TRUE(agree(run(graph, inputs), two_blocks_by_hand(inputs), 1e-5));
    EXPECT_TRUE(agree(run(graph, inputs, Fusion::off), two_blocks_by_hand(inputs), 1e-5));
  }
}

// The gradients are the convolution's adjoints: <conv(x, w), dy> = <x, dx> = <w, dw>.
TEST_P(Graphs, TakeConvolutionsInEveryDirection) {
  Graph graph;
  const ConvNode window{.stride = {2}, .padding = {1}, .groups = 2};
  const TensorId x = graph.input("x", nhwc(f32, {2, 4, 7, 5}));
  const TensorId w = graph.input("w", constant(nhwc(f32, {6, 2, 3, 3})));
  const TensorId dy = graph.input("dy", nhwc(f32, {2, 6, 4, 3}));
  graph.output(graph.conv(x, w, window), {"y"});
  graph.output(graph.conv_transpose(dy, w, window), {"up"});
  graph.output(graph.conv_backward_data(dy, w, graph.tensor(x).shape, window), {"dx"});
  graph.output(graph.conv_backward_weight(dy, x, graph.tensor(w).shape, window), {"dw"});
  Values all = random_inputs(graph);
  all.merge(GraphBench(device(), graph.build(device()), all).run());
  const auto dot = [&](const char* first, const char* second) {
    return std::inner_product(all[first].begin(), all[first].end(), all[second].begin(), 0.0);
  };
  EXPECT_GT(std::abs(dot("y", "dy")), 0.01);
  for (const double other : {dot("x", "up"), dot("x", "dx"), dot("w", "dw")}) EXPECT_NEAR(other, dot("y", "dy"), 1e-4);
}

TEST_P(Graphs, RandomOnesGiveTheSameValuesFusedAndUnfused) {
  const int count = GetParam() == "cpu" ? (low_effort() ? 60 : 600) : (low_effort() ? 2 : 30);
  // Thousands of tiny launches would each wait for the CPU's threads, which takes long on a busy machine.
  const ScopedVariable threads("STROP_NUM_THREADS", "1");
  const Device serial = sandbox().context().device(GetParam());
  const std::array<std::pair<DType, double>, 3> tolerances{{{f32, 0x1p-18}, {f16, 0x1p-8}, {bf16, 0x1p-5}}};
  detail::for_each_index(GetParam() == "cpu" ? 0 : count, [&](std::size_t seed) {  // Compiles on all cores.
    const Graph graph = RandomGraph(static_cast<int>(seed), tolerances[seed % 3].first).graph();
    for (const Fusion fusion : {Fusion::on, Fusion::off}) graph.build(serial, {}, fusion);
  });
  std::size_t saved_launches = 0;
  for (int seed = 0; seed < count; ++seed) {
    const auto [dtype, tolerance] = tolerances[seed % 3];
    const Graph graph = RandomGraph(seed, dtype).graph();
    const Values inputs = random_inputs(graph, seed);
    const GraphPlan fused = graph.build(serial);
    const GraphPlan apart = graph.build(serial, {}, Fusion::off);
    ASSERT_TRUE(agree(GraphBench(serial, fused, inputs).run(), GraphBench(serial, apart, inputs).run(), tolerance))
        << graph.to_json() << fused.explain();
    ASSERT_EQ(Graph::from_json(graph.to_json()).to_json(), graph.to_json());
    ASSERT_EQ(seed % 10 == 9 ? fused.verify().reason : "", "") << graph.to_json();
    saved_launches += apart.launches() - std::min(apart.launches(), fused.launches());
  }
  EXPECT_GE(saved_launches, count / 2);
}

TEST_P(Graphs, ThreeEpiloguesBeyondTheFormulaTakeOneLaunchEach) {
  Graph graph;
  const TensorId a = graph.input("a", {f32, {7, 16}});
  const TensorId w = graph.input("w", {f32, {16, 24}});
  graph.output(graph.multiply(graph.matmul(a, w), graph.input("s", {f32, {24}})), {"scaled"});
  const TensorId p = graph.matmul(a, w);
  graph.output(graph.multiply(p, graph.activation(p, sigmoid)), {"gated"});
  const TensorId image =
      graph.conv(graph.input("x", nhwc(f32, {2, 4, 3, 3})), graph.input("w2", nhwc(f32, {8, 4, 1, 1})));
  graph.output(add_batch_norm(graph, image, false), {"normalised"});
  const GraphPlan plan = graph.build(device());
  EXPECT_EQ(plan.launches(), 3);
  EXPECT_EQ(plan.workspace_bytes(), 0);
  const Values inputs = random_inputs(graph);
  EXPECT_TRUE(agree(GraphBench(device(), plan, inputs).run(), run(graph, inputs, Fusion::off), 1e-5));
  EXPECT_EQ(plan.verify().reason, "");
}

TEST_P(Graphs, ConstantsAreReadOnceAndEachPreparationStandsAlone) {
  const Graph graph = two_blocks();
  const GraphPlan plan = graph.build(device());
  EXPECT_EQ(plan.launches(), 2);
  EXPECT_WORDS(plan.explain(), "launches: 2", "+inner: conv by " + plan.steps().back().plan->candidate().name());
  Values inputs = random_inputs(graph);
  const Values first_values = two_blocks_by_hand(inputs);
  GraphBench bench(device(), plan, inputs);
  EXPECT_ERROR(plan.execute(bench.pointers(), bench.workspace()), invalid_argument, "GraphPlan::prepare");

  const GraphPlan first = plan.prepare(bench.pointers());
  bench.write("mean", inputs["mean"] = {1, 2, 3, 4});
  const GraphPlan second = plan.prepare(bench.pointers());
  for (const char* folded : {"bias", "gamma", "beta", "mean", "variance"}) bench.pointers().erase(graph.id(folded));
  first.execute(bench.pointers(), bench.workspace());
  EXPECT_TRUE(agree(bench.outputs(), first_values, 1e-5));
  second.execute(bench.pointers(), bench.workspace());
  EXPECT_TRUE(agree(bench.outputs(), two_blocks_by_hand(inputs), 1e-5));
  EXPECT_ERROR(plan.prepare(bench.pointers()), invalid_argument, "bias (id ", "is missing");
}

TEST_P(Graphs, BadPointersAreRefusedByNameBeforeAnythingRuns) {
  const Graph graph = two_blocks(false);
  const GraphPlan plan = graph.build(device());
  GraphBench bench(device(), plan, random_inputs(graph));
  const auto with = [&](const char* name, const void* data) {
    Pointers changed = bench.pointers();
    changed[graph.id(name)] = data;
    plan.execute(changed, bench.workspace());
  };
  const auto* x = static_cast<const float*>(bench.pointers()[graph.id("x")]);
  EXPECT_ERROR(with("y", nullptr), invalid_argument, "y is null");
  EXPECT_ERROR(with("x", x + 1), invalid_argument, "x is aligned to 4 bytes");
  EXPECT_ERROR(with("y", x), invalid_argument, "y overlaps x");
  EXPECT_ERROR(with("y", bench.workspace()), invalid_argument, "y overlaps the workspace");
  EXPECT_ERROR(with("inner", x), invalid_argument, "inner", "no input or output");
  EXPECT_ERROR(plan.execute({{99, x}}, bench.workspace()), invalid_argument, "the id 99");
  EXPECT_ERROR(plan.execute(bench.pointers()), invalid_argument, "the workspace is null");
  bench.pointers().erase(graph.id("variance"));
  EXPECT_ERROR(plan.execute(bench.pointers(), bench.workspace()), invalid_argument, "variance", "is missing");
  EXPECT_TRUE(std::ranges::all_of(bench.outputs()["y"], [](float value) { return std::isnan(value); }));
}

TEST_P(Graphs, OutputsMayBeSlicesOfOneBufferAndTensorsMayBeEmpty) {
  Graph graph;
  const TensorId x = graph.input("x", {f32, {2, 4}});
  const TensorId left = graph.output(graph.activation(x, relu), {.strides = {8, 1}});
  const TensorId right = graph.output(graph.add(x, x), {.strides = {8, 1}});
  graph.output(graph.activation(graph.activation(graph.input("none", {f32, {0, 4}}), relu), relu));
  const std::vector<float> values{1, -2, 3, -4, 5, -6, 7, -8};
  std::vector<float> joined(16);
  Buffer from = device().allocate(sizeof(float) * values.size());
  const Buffer to = device().allocate(sizeof(float) * joined.size());
  from.upload(values.data(), from.size());
  graph.build(device()).execute({{x, from.data()}, {left, to.data()}, {right, static_cast<float*>(to.data()) + 4}});
  to.download(joined.data(), to.size());
  EXPECT_EQ(joined, (std::vector<float>{1, 0, 3, 0, 2, -4, 6, -8, 5, 0, 7, 0, 10, -12, 14, -16}));
}

TEST_P(Graphs, OnTheCpuASumOverwritesAnAddendThatNothingElseNeeds) {
  if (GetParam() != "cpu") GTEST_SKIP() << "only the CPU gains by it";
  for (const bool needed_later : {false, true}) {
    Graph graph;
    const TensorId x = graph.input({.shape = {16, 64}});
    const auto layer = [&](TensorId from) { return graph.matmul(from, graph.input({.shape = {64, 64}})); };
    const TensorId first = graph.layer_norm(x);
    const TensorId last = layer(graph.add(layer(x), first));
    graph.output(needed_later ? graph.add(last, first) : last);
    const GraphPlan plan = graph.build(device());
    EXPECT_EQ(plan.workspace_bytes(), (needed_later ? 2 : 1) * sizeof(float) * 16 * 64);
    EXPECT_EQ(plan.verify().reason, "");
  }
}

TEST_P(Graphs, AChainNeedsItsTwoLargestIntermediatesAndOneKernelsScratch) {
  Dice dice(3);
  for (int round = 0; round < (GetParam() == "cpu" ? 100 : 1); ++round) {
    Graph graph;
    TensorId flow = graph.input({.shape = {16, 8}});
    std::vector<std::size_t> sizes;
    for (std::int64_t count = dice.between(3, 12); count > 0; --count) {
      flow = graph.matmul(flow, graph.input({.shape = {graph.tensor(flow).shape[1], 4 * dice.between(1, 16)}}));
      if (count > 1) sizes.push_back(footprint(graph.tensor(flow)).bytes());
    }
    graph.output(flow);
    const GraphPlan plan = graph.build(device());
    std::size_t scratch = 0;
    for (const GraphStep& step : plan.steps()) scratch = std::max(scratch, step.plan->workspace_bytes());
    std::ranges::sort(sizes, std::greater{});
    EXPECT_LE(plan.workspace_bytes(), sizes[0] + sizes[1] + (scratch + 255) / 256 * 256);
    EXPECT_GE(plan.workspace_bytes(), sizes[0]);
    if (round == 0) {
      EXPECT_LE(graph.build(device(), {.workspace_limit = sizes[0] + sizes[1]}).workspace_bytes(), sizes[0] + sizes[1]);
      EXPECT_ERROR(graph.build(device(), {.workspace_limit = sizes[0]}), unsupported, "intermediates need");
    }
  }
}

TEST_P(Graphs, OptionsBindTheProductsAndErrorsNameTheStep) {
  const Graph graph = two_blocks(false);
  const std::string reference = device().target().platform + "_reference";
  const GraphPlan plan = graph.build(device(), {.kernel = reference});
  for (const GraphStep& step : plan.steps()) {
    EXPECT_EQ(step.plan->candidate().family == reference, step.problem.operation() == "conv") << step.name;
  }
  EXPECT_ERROR(graph.build(device(), {.kernel = "absent"}), invalid_argument, "+inner: conv: no family named 'absent'");
}

TEST_P(Graphs, TuningStoresEachStepOfARun) {
  const Graph graph = two_blocks();
  const GraphPlan tuned =
      graph.build(device(), {.select = Select::tune, .engines = Engines::native, .budget = {.evaluations = 1}});
  const GraphPlan later = graph.build(sandbox().context().device(GetParam()));
  for (std::size_t index = 0; index < later.steps().size(); ++index) {
    const GraphStep& step = later.steps()[index];
    EXPECT_EQ(step.plan->source(), step.once ? Source::heuristic : Source::database);
    EXPECT_EQ(step.plan->candidate().name(), tuned.steps()[index].plan->candidate().name());
  }
}

TEST_P(Graphs, VerifyTakesAndGivesValues) {
  const Graph graph = two_blocks();
  const GraphPlan plan = graph.build(device());
  const Values inputs = random_inputs(graph);
  HostData data{{"y", {}}};
  for (const auto& [name, values] : inputs) data[name] = formats::scatter(graph.tensor(graph.id(name)), values);
  const Measurement result = plan.verify(&data);
  ASSERT_TRUE(result.ok()) << result.reason;
  const Values outputs{{"y", formats::gather(graph.tensor(graph.id("y")), data["y"]).values}};
  EXPECT_TRUE(agree(outputs, two_blocks_by_hand(inputs), 1e-5));
  data["x"].pop_back();
  EXPECT_ERROR(plan.verify(&data), invalid_argument, "287 bytes are given for x");
}

TEST_P(Graphs, ASavedPlanStartsWithNoCacheNoDatabaseAndNoCompiler) {
  const Graph graph = two_blocks();
  const GraphPlan original = graph.build(device(), {}, Fusion::off);
  const std::string text = original.to_json();
  const Sandbox server;
  Context::Options options = server.options();
  options.cache_directory = server.directory() / "empty";
  options.never_compile = true;
  const Device there = Context(options).device(GetParam());
  const GraphPlan loaded = GraphPlan::from_json(text, there, {.select = Select::tune});
  EXPECT_EQ(loaded.launches(), original.launches());
  const Values inputs = random_inputs(graph);
  EXPECT_EQ(GraphBench(there, loaded, inputs).run(), GraphBench(device(), original, inputs).run());
  EXPECT_EQ(loaded.to_json(), text);
  EXPECT_EQ(server.warnings(), "");
  EXPECT_FALSE(std::filesystem::exists(server.database()));
}

TEST_P(Graphs, ASpecialisedKernelIsLoadedOnlyOnADeviceOfItsSize) {
  if (GetParam() == "cpu") GTEST_SKIP() << "the CPU compiles nothing";
  const Graph graph = two_blocks();
  const KernelSet baked{{.family = device().target().platform + "_general", .config = specialised({})},
                        {.family = device().target().platform + "_pointwise"}};
  nlohmann::json saved = nlohmann::json::parse(graph.build(device(), {.kernel_set = baked}).to_json());
  const auto specialised_steps = [&] {
    return std::ranges::count_if(GraphPlan::from_json(saved.dump(), device()).steps(),
                                 [](const GraphStep& step) { return is_specialised(step.plan->candidate().config); });
  };
  EXPECT_GT(specialised_steps(), 0);
  saved["built"]["units"] = device().target().units + 1;
  EXPECT_EQ(specialised_steps(), 0);
  EXPECT_WORDS(sandbox().warnings(), "built again", "units");
}

TEST_P(Graphs, EightThreadsBuildAndRunOnOneContext) {
  const Graph graph = two_blocks();
  const Values inputs = random_inputs(graph);
  GraphBench constants(device(), graph.build(device()), inputs);
  const GraphPlan shared = graph.build(device()).prepare(constants.pointers());
  device().synchronize();
  const Context fresh = sandbox().context();
  std::latch start(8);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      Values own = inputs;
      own["x"] = random_inputs(graph, thread)["x"];
      const Values expected = two_blocks_by_hand(own);
      const PlanOptions options{.select = thread % 4 == 0 ? Select::tune : Select::automatic,
                                .engines = Engines::native,
                                .budget = {.evaluations = 1}};
      start.arrive_and_wait();
      const Device common = fresh.device(GetParam());
      for (int round = 0; round < 4; ++round) {
        GraphPlan plan = graph.build(common, options, round % 2 == 0 ? Fusion::on : Fusion::off);
        if (round > 1) plan = GraphPlan::from_json(plan.to_json(), common);
        EXPECT_TRUE(agree(GraphBench(common, plan, own).run(), expected, 1e-5));
        GraphBench bench(device(), shared, own);
        shared.execute(bench.pointers(), bench.workspace());
        EXPECT_TRUE(agree(bench.outputs(), expected, 1e-5));
      }
    });
  }
}

STROP_TEST_ON_EACH_DEVICE(Graphs);

TEST(GraphExecution, AllocatesNothing) {
  if (!allocations()) GTEST_SKIP() << "a sanitizer has taken over the allocator";
  const Sandbox sandbox;
  const Device cpu = sandbox.context().device("cpu");
  Graph graph;
  const TensorId x = graph.input("a name too long to be stored in place", nhwc(f32, {2, 4, 3, 3}));
  graph.output(add_batch_norm(graph, graph.activation(add_batch_norm(graph, x), gelu), false));
  const std::size_t at_first = *allocations();
  GraphBench bench(cpu, graph.build(cpu), random_inputs(graph));
  const GraphPlan plan = graph.build(cpu).prepare(bench.pointers());
  const std::size_t before = *allocations();
  plan.execute(bench.pointers(), bench.workspace());
  EXPECT_EQ(*allocations(), before);
  EXPECT_GT(before, at_first);
  EXPECT_EQ(bench.outputs(), bench.run());
}

TEST(GraphExecution, RefusesExactlyTheOutputsThatShareAnElement) {
  const Sandbox sandbox;
  const Device cpu = sandbox.context().device("cpu");
  constexpr std::int64_t width = 12;
  std::array<float, width * width> image{};
  Dice dice(5);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    Graph graph;
    Pointers pointers;
    std::array<int, width * width> uses{};
    std::array<bool, width * width> written{};
    for (int pair = 0; pair < 3; ++pair) {
      const Dims shape{dice.between(1, 3), dice.between(1, 3)};
      const TensorId x = graph.input({.shape = shape, .strides = {width, 1}, .alignment = 4});
      const TensorId y = graph.output(graph.activation(x, relu), {.strides = {width, 1}, .alignment = 4});
      for (const TensorId id : {x, y}) {
        const std::int64_t corner = dice.between(0, width - shape[0]) * width + dice.between(0, width - shape[1]);
        pointers[id] = &image[corner];
        for (std::int64_t at = 0; at < shape[0] * shape[1]; ++at) {
          const std::int64_t element = corner + at / shape[1] * width + at % shape[1];
          ++uses[element];
          written[element] |= id == y;
        }
      }
    }
    bool shared = false;
    for (std::size_t at = 0; at < uses.size(); ++at) shared |= written[at] && uses[at] > 1;
    if (shared) {
      EXPECT_ERROR(graph.build(cpu).execute(pointers), invalid_argument, "overlaps") << round;
    } else {
      EXPECT_NO_THROW(graph.build(cpu).execute(pointers)) << round;
    }
    refused += shared ? 1 : 0;
  }
  EXPECT_GT(refused, 50);
  EXPECT_LT(refused, 250);
}

/// The processor's time for each output to describe, build and execute a graph whose outputs have two rows. Their
/// first rows lie `spacing` elements apart, and the second `row_stride` after the first.
double clocks_an_output(const Device& cpu, std::int64_t outputs, std::int64_t spacing, std::int64_t row_stride) {
  std::vector<float> memory(outputs * spacing + row_stride);
  const std::array<float, 2> values{};
  double least = std::numeric_limits<double>::max();
  for (int round = 0; round < 3; ++round) {
    const std::clock_t start = std::clock();
    Graph graph;
    const TensorId x = graph.input({.shape = {2, 1}, .alignment = 4});
    std::vector<TensorId> results(outputs);
    for (TensorId& result : results) result = graph.activation(x, relu);
    Pointers pointers{{x, values.data()}};
    for (std::int64_t at = 0; at < outputs; ++at)
      pointers[graph.output(results[at], {.strides = {row_stride, 1}, .alignment = 4})] = &memory[at * spacing];
    const GraphPlan plan = graph.build(cpu);
    for (int run = 0; run < 10; ++run) plan.execute(pointers);
    least = std::min(least, static_cast<double>(std::clock() - start));
  }
  return least / static_cast<double>(outputs);
}

// Comparing every pair would make each of 20 times as many outputs cost nearly 20 times as much.
TEST(GraphExecution, AnOutputCostsAboutAsMuchAmongThousands) {
  const ScopedVariable threads("STROP_NUM_THREADS", "1");
  const Sandbox sandbox;
  const Device cpu = sandbox.context().device("cpu");
  EXPECT_LT(clocks_an_output(cpu, 4000, 2, 1), 5 * clocks_an_output(cpu, 200, 2, 1));
  EXPECT_LT(clocks_an_output(cpu, 4000, 1, 4000), 5 * clocks_an_output(cpu, 200, 1, 200)) << "as columns of a matrix";
}

}  // namespace
}  // namespace strop::test
