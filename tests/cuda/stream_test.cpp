// Strop as a guest on the caller's streams, graphs and threads.
#include <numeric>
#include <set>
#include <thread>

#include "cuda/driver.hpp"
#include "runtime/parallel.hpp"
#include "strop/plugin/element.hpp"
#include "support/errors.hpp"
#include "support/sandbox.hpp"

namespace strop::test {
namespace {

using cuda::check;
using cuda::driver;

/// A problem whose first operand and output have one layout, and whose weights move every element to the next
/// channel of its group. Run `n` times in a chain, it rotates the channels by `n`.
struct Rotation {
  Problem problem;
  std::int64_t period;  ///< The channels of a group.
  bool slides = false;  ///< It has one channel, and moves the `period` pixels of each row instead. Zeros follow them.

  const Operand& input() const { return problem.operands()[0]; }
  const Operand& weights() const { return problem.operands()[1]; }
  const Operand& output() const { return problem.operands().back(); }
  std::int64_t count() const { return element_count(input().tensor); }

  /// Small integers, which every type holds exactly.
  float value(std::int64_t index, std::int64_t turns) const {
    if (slides && index % period < turns) return 0;
    const std::int64_t from = index - index % period + (index % period + (period - 1) * turns) % period;
    return static_cast<float>(from % 251 - 125);
  }

  Buffer upload(const Device& device, const Tensor& tensor, const std::function<float(std::int64_t)>& element) const {
    std::vector<std::byte> bytes(footprint(tensor).bytes());
    for (std::int64_t index = 0; index < element_count(tensor); ++index)
      plugin::store_element(tensor.dtype, bytes.data(), index, element(index));
    Buffer buffer = device.allocate(bytes.size());
    buffer.upload(bytes.data(), bytes.size());
    return buffer;
  }

  Buffer upload_input(const Device& device) const {
    return upload(device, input().tensor, [this](std::int64_t index) { return value(index, 0); });
  }

  /// They lie as filter, tap, channel.
  Buffer upload_weights(const Device& device) const {
    if (slides) return upload(device, weights().tensor, [](std::int64_t tap) { return tap == 3 ? 1.0F : 0.0F; });
    const std::int64_t taps = element_count(weights().tensor) / period / weights().tensor.shape[0];
    return upload(device, weights().tensor, [&](std::int64_t index) {
      return index / period % taps == taps / 2 && (index % period + 1) % period == index / period / taps % period
                 ? 1.0F
                 : 0.0F;
    });
  }

  std::int64_t wrong_elements(const Buffer& result, std::int64_t turns) const {
    std::vector<std::byte> bytes(result.size());
    result.download(bytes.data(), bytes.size());
    std::int64_t wrong = 0;
    for (std::int64_t index = 0; index < count(); ++index) {
      wrong += plugin::load_element(input().tensor.dtype, bytes.data(), index) == value(index, turns) ? 0 : 1;
    }
    return wrong;
  }

  void run(const Plan& plan, const Buffer& from, const Buffer& filters, const Buffer& to, const Buffer& prepared,
           const Buffer& workspace, Stream stream) const {
    const auto operands = std::to_array<Binding>(
        {{input().name, from.data()}, {weights().name, filters.data()}, {output().name, to.data()}});
    plan.run(Arguments{operands, {}, prepared.data()}, workspace.data(), stream);
  }
};

Rotation gemm_rotation(std::int64_t rows, std::int64_t width) {
  return {Gemm{.a = row_major(f16, {rows, width}), .b = column_major(f16, {width, width})}, width};
}

/// The same product, with images of one pixel as its depth.
Rotation gradient_rotation(std::int64_t rows, std::int64_t width) {
  const auto images = [width](std::int64_t channels) { return Tensor{f16, {width, channels, 1, 1}, {1, width, 0, 0}}; };
  return {ConvBackwardWeight{.dy = images(rows), .x = images(width), .dw = nhwc(f16, {rows, width, 1, 1})}, width};
}

Rotation conv_rotation(std::int64_t side, std::int64_t channels, std::int64_t groups) {
  return {Conv{.x = nhwc(f16, {2, channels, side, side}),
               .w = constant(nhwc(f16, {channels, channels / groups, 3, 3})),
               .padding = {1},
               .groups = groups},
          channels / groups};
}

Rotation sliding_rotation(std::int64_t side) { return {conv_rotation(side, 1, 1).problem, side, true}; }

/// The fast families must first copy its input, and some its output back too.
Rotation misaligned(const Rotation& rotation) {
  Conv conv{.x = rotation.input().tensor, .w = rotation.weights().tensor, .padding = {1}};
  conv.groups = conv.x.shape[1] / rotation.period;
  conv.x.alignment = conv.w.alignment = size_of(f16);
  conv.y = conv.x;
  return {conv, rotation.period};
}

class Streams : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    check(driver().cuCtxPushCurrent(cuda::primary_context(0)), "use the device");
    check(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "create a stream");
  }

  void TearDown() override {
    if (stream_ != nullptr) {
      driver().cuStreamDestroy(stream_);
      driver().cuCtxPopCurrent(nullptr);
    }
    DeviceTest::TearDown();
  }

  /// In the strictest mode, in which any allocation or wait of Strop's would spoil it.
  std::shared_ptr<CUgraphExec_st> capture(const std::function<void()>& work) const {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    check(driver().cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL), "begin a capture");
    EXPECT_NO_THROW(work());
    check(driver().cuStreamEndCapture(stream_, &graph), "capture");
    check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate");
    driver().cuGraphDestroy(graph);
    return {executable, driver().cuGraphExecDestroy};
  }

  void launch(const std::shared_ptr<CUgraphExec_st>& graph) const {
    check(driver().cuGraphLaunch(graph.get(), stream_), "launch a graph");
    device().synchronize(stream_);
  }

  /// Of each native family, the first config, and the first with each feature that changes how launches depend on
  /// one another.
  std::vector<Plan> variety(const Problem& problem) const {
    std::vector<std::string> names;
    std::set<std::string> seen;
    for (const auto& [candidate, time] : device().explain(problem, {.engines = Engines::native}).ranking) {
      std::string kind = candidate.family;
      for (const char* feature : {"split", "slices", "cluster_m", "cluster_n"}) {
        if (candidate.config.find(feature) != nullptr && candidate.config.integer(feature) > 1) kind += feature;
      }
      if (seen.insert(kind).second) names.push_back(candidate.name());
    }
    detail::for_each_index(names.size(),
                           [&](std::size_t index) { device().compile(problem, {.kernel = names[index]}); });
    std::vector<Plan> plans;
    plans.reserve(names.size());
    for (const std::string& name : names) plans.push_back(device().plan(problem, {.kernel = name}));
    return plans;
  }

  CUstream stream() const { return stream_; }

 private:
  CUstream stream_ = nullptr;
};

// Each launch reads what the last one wrote and overwrites what that one read, with one workspace for all.
TEST_P(Streams, EveryFamilyKeepsTheOrderOfACapturedChain) {
  const int turns = low_effort() ? 2 : 50;
  const std::vector<Rotation> rotations = low_effort()
                                              ? std::vector{gemm_rotation(5, 128), conv_rotation(4, 8, 1),
                                                            misaligned(conv_rotation(4, 8, 1)), sliding_rotation(8)}
                                              : std::vector{gemm_rotation(300, 1024),
                                                            gemm_rotation(300, 333),
                                                            gemm_rotation(20'000, 256),
                                                            gemm_rotation(4, 2048),
                                                            sliding_rotation(600),
                                                            gradient_rotation(96, 1024),
                                                            conv_rotation(14, 128, 1),
                                                            conv_rotation(56, 64, 16),
                                                            conv_rotation(100, 4, 1),
                                                            misaligned(conv_rotation(28, 128, 1)),
                                                            misaligned(conv_rotation(56, 60, 15))};
  std::set<std::string> families;
  for (const Rotation& rotation : rotations) {
    const Buffer weights = rotation.upload_weights(device());
    for (const Plan& plan : variety(rotation.problem)) {
      const std::array sides{rotation.upload_input(device()), rotation.upload_input(device())};
      const Buffer prepared = device().allocate(plan.prepared_bytes());
      const Buffer workspace = device().allocate(plan.workspace_bytes());
      launch(capture([&] {
        plan.prepare(weights.data(), prepared.data(), stream());
        for (int turn = 0; turn < turns; ++turn) {
          rotation.run(plan, sides.at(turn % 2), weights, sides.at(1 - turn % 2), prepared, workspace, stream());
        }
      }));
      EXPECT_EQ(rotation.wrong_elements(sides[0], turns), 0)
          << plan.candidate().name() << " on " << rotation.problem.key();
      families.insert(plan.candidate().family);
    }
  }
  std::set<std::string> expected{"cuda_banded",   "cuda_general", "cuda_grouped",
                                 "cuda_mma_gemm", "cuda_skinny",  "cuda_stem"};
  const bool hopper = device().target().architecture == "sm_90";
  if (hopper) expected.insert("sm90_gemm");
  if (!low_effort()) expected.insert({"cuda_channelwise", "cuda_mma_stream"});
  if (!low_effort() && hopper) expected.insert("sm90_stream");
  EXPECT_THAT(families, testing::IsSupersetOf(expected));
}

TEST_P(Streams, MergesKeepTheOrderOfACapturedChain) {
  const int turns = low_effort() ? 2 : 10;
  std::vector<std::int32_t> keys(5000);
  std::iota(keys.begin(), keys.end(), 1);
  std::vector<Buffer> buffers;
  std::vector<Plan> plans;
  for (int turn = 0; turn <= turns; ++turn) {
    if (turn > 0) {
      const Tensor side{DType::i32, {std::ssize(keys)}};
      plans.push_back(device().plan(Merge{side, side}));
      keys.assign(2 * keys.size(), 0);
    }
    const std::size_t bytes = std::span(keys).size_bytes();
    buffers.emplace_back(device().allocate(bytes)).upload(keys.data(), bytes);
  }
  launch(capture([&] {
    for (int turn = 0; turn < turns; ++turn) {
      const void* last = buffers[turn].data();
      plans[turn].run({.keys1 = last, .keys2 = last, .keys = buffers[turn + 1].data()}, nullptr, stream());
    }
  }));
  buffers.back().download(keys.data(), buffers.back().size());
  std::int64_t wrong = 0;
  for (std::int64_t index = 0; index < std::ssize(keys); ++index) wrong += keys[index] != (index >> turns) + 1 ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

TEST_P(Streams, UnderCaptureNothingIsTunedAndTheGraphOutlivesThePlan) {
  const Rotation rotation = gemm_rotation(5, 128);
  Context::Options options = sandbox().options();
  options.plan_cache_size = 0;
  const Device forgetful = Context(options).device(GetParam());
  const Buffer weights = rotation.upload_weights(device());
  const Buffer from = rotation.upload_input(device());
  const Buffer to = rotation.upload_input(device());
  const PlanOptions tuning{
      .select = Select::tune, .engines = Engines::native, .workspace_limit = 0, .stream = stream()};
  const auto graph = capture([&] {
    const Plan plan = forgetful.plan(rotation.problem, tuning);
    EXPECT_EQ(plan.source(), Source::heuristic);
    rotation.run(plan, from, weights, to, {}, {}, stream());
    EXPECT_ERROR(forgetful.tune(rotation.problem, tuning), invalid_argument, "being captured");
  });
  EXPECT_FALSE(std::filesystem::exists(sandbox().database()));
  EXPECT_GT(rotation.wrong_elements(to, 1), 0);
  launch(graph);
  EXPECT_EQ(rotation.wrong_elements(to, 1), 0);
}

TEST_P(Streams, AGraphIsBuiltPreparedAndExecutedUnderCapture) {
  const Rotation rotation = conv_rotation(4, 8, 1);
  const int turns = 3;
  Graph graph;
  const TensorId x = graph.input("x", nhwc(f16, rotation.input().tensor.shape));
  const TensorId w = graph.input("w", rotation.weights().tensor);
  TensorId y = x;
  for (int turn = 0; turn < turns; ++turn) {
    y = graph.activation(graph.conv(y, w, {.padding = {1}}), leaky_relu, {.slope = 1});
  }
  graph.output(y);

  const Buffer weights = rotation.upload_weights(device());
  const Buffer from = rotation.upload_input(device());
  const Buffer prepared = device().allocate(1 << 20);
  const Buffer workspace = device().allocate(1 << 20);
  for (const Fusion fusion : {Fusion::on, Fusion::off}) {
    const Buffer to = rotation.upload_input(device());
    const Pointers pointers{{x, from.data()}, {w, weights.data()}, {y, to.data()}};
    const auto captured = capture([&] {
      const GraphPlan plan = graph.build(
          device(), {.select = Select::tune, .workspace_limit = workspace.size(), .stream = stream()}, fusion);
      ASSERT_LE(plan.prepared_bytes(), prepared.size());
      plan.prepare(pointers, prepared.data(), stream()).execute(pointers, workspace.data(), stream());
    });
    EXPECT_GT(rotation.wrong_elements(to, turns), 0);
    launch(captured);
    EXPECT_EQ(rotation.wrong_elements(to, turns), 0);
  }
}

TEST_P(Streams, ThreadsShareAPlanAndKeepTheirOwnCurrentContext) {
  const Rotation rotation = gemm_rotation(5, 128);
  const Buffer weights = rotation.upload_weights(device());
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Plan plan = device().plan(rotation.problem, {.workspace_limit = 0});
      const Buffer from = rotation.upload_input(device());
      const Buffer to = rotation.upload_input(device());
      rotation.run(plan, from, weights, to, {}, {}, nullptr);
      EXPECT_EQ(rotation.wrong_elements(to, 1), 0);
      CUcontext current = nullptr;
      driver().cuCtxGetCurrent(&current);
      EXPECT_EQ(current, nullptr);
    });
  }
}

STROP_TEST_ON_CUDA(Streams);

}  // namespace
}  // namespace strop::test
