// The GPU's direct kernels, on the geometry that each treats in a way of its own.
#include <algorithm>

#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"
#include "runtime/parallel.hpp"

namespace strop::test {
namespace {

/// With channels last, a bias, a residual and ReLU.
Conv layer(const Dims& x, const Dims& w, const Dims& stride, const Dims& padding, const Dims& dilation = {1}) {
  return {.x = channels_last(bf16, x),
          .w = channels_last(bf16, w),
          .stride = stride,
          .padding = padding,
          .dilation = dilation,
          .groups = x[1] / w[1],
          .epilogue = {.bias = true, .residual = true, .activation = relu}};
}

Conv with_constant_weights(Conv conv) {
  conv.w.constant = true;
  return conv;
}

std::vector<Conv> grouped_layers() {
  std::vector<Conv> layers{
      layer({3, 24, 7, 9}, {24, 1, 3, 3}, {2}, {1}),
      with_constant_weights(layer({2, 32, 8, 7}, {32, 16, 2, 5}, {3, 2}, {0, 4})),  // A phase has no taps.
      layer({2, 8, 1, 3}, {8, 1, 1, 1}, {2}, {1, 0}),                               // No tap meets the only row.
      layer({3, 8, 67}, {8, 4, 5}, {1}, {3}, {2}),
  };
  if (low_effort()) return layers;
  layers.insert(layers.end(), {
                                  layer({5, 144, 13, 15}, {144, 1, 3, 3}, {1}, {1}),
                                  layer({5, 40, 9, 11}, {40, 1, 7, 7}, {1}, {3}),
                                  layer({3, 16, 15, 14}, {16, 1, 7, 7}, {2}, {3}),
                                  layer({3, 16, 12, 17}, {16, 2, 5, 5}, {3}, {2}),
                                  layer({4, 32, 11, 10}, {32, 4, 3, 3}, {2}, {2}, {2}),
                                  layer({4, 16, 14, 13}, {16, 8, 3, 3}, {2, 3}, {0}, {3, 2}),
                                  layer({3, 16, 9, 9}, {32, 1, 3, 3}, {2}, {1}),
                                  layer({3, 32, 6, 9}, {64, 8, 3, 3}, {1}, {4}),  // Its phase's padding is negative.
                                  layer({7, 64, 7, 7}, {64, 32, 3, 3}, {2}, {1}),
                                  layer({9, 16, 1, 2}, {16, 1, 4, 4}, {4}, {2}),  // There are fewer pixels than phases.
                                  with_constant_weights(layer({2, 48, 10, 8}, {48, 1, 4, 4}, {2}, {1})),
                                  layer({5, 16, 100}, {16, 1, 31}, {1}, {15}),
                                  layer({4, 16, 131}, {16, 1, 4}, {2}, {1}),
                                  layer({9, 16, 11}, {16, 1, 3}, {2}, {1}),
                              });
  return layers;
}

class DirectKernels : public Conformance {
 protected:
  void SetUp() override {
    Conformance::SetUp();
    if (!IsSkipped() && !HasFailure() && ranking(layer({1, 8, 4, 4}, {8, 1, 3, 3}, {1}, {1}), "cuda_grouped").empty())
      GTEST_SKIP() << "the device has no tensor cores for them";
  }

  static std::vector<Ranked> ranking(const Problem& problem, const std::string& family) {
    return subject().explain(problem, {.select = Select::heuristic, .kernel = family}).ranking;
  }

  void TearDown() override {
    detail::for_each_index(wanted_.size(), [this](std::size_t index) {
      subject().compile(wanted_[index].first, {.kernel = wanted_[index].second});
    });
    for (const auto& [problem, name] : wanted_) {
      const Plan plan = subject().plan(problem, {.kernel = name});
      EXPECT_TRUE(subject().verify(plan).ok()) << describe(plan);
    }
    Conformance::TearDown();
  }

  /// The family's first choice, and the configs that give a block the fewest and the most rows. They are compiled
  /// together and checked when the test ends.
  void expect_right(const Problem& problem, const std::string& family) {
    const std::vector<Ranked> all = ranking(problem, family);
    ASSERT_FALSE(all.empty()) << family << " refuses " << problem.key();
    const auto rows = [](const Ranked& each) { return each.candidate.config.integer("rows"); };
    std::vector picked{std::ranges::max(all, {}, rows)};
    if (!low_effort()) picked.insert(picked.end(), {all.front(), std::ranges::min(all, {}, rows), all.back()});
    for (const Ranked& each : picked) wanted_.emplace_back(problem, each.candidate.name());
  }

 private:
  std::vector<std::pair<Problem, std::string>> wanted_;
};

TEST_P(DirectKernels, GroupsInEveryDirection) {
  for (const Conv& conv : grouped_layers()) {
    expect_right(backward_weight(conv), "cuda_grouped_gradient");
    // The other way round, a multiplier leaves too few outputs for 8 channels.
    if (conv.w.shape[1] == 1 && conv.w.shape[0] > conv.groups) continue;
    expect_right(transposed(conv), "cuda_grouped");
    if (low_effort()) continue;
    expect_right(backward_data(conv), "cuda_grouped");
    expect_right(conv, "cuda_grouped");
  }
}

TEST_P(DirectKernels, GroupsWithAnyStridesOfTheWeights) {
  Conv conv = layer({3, 16, 6, 7}, {16, 4, 3, 3}, {2}, {1});
  conv.w = misaligned(with_gap(row_major(bf16, conv.w.shape), 1, 3));
  conv.w.strides[2] *= -1;
  ConvBackwardWeight gradient = backward_weight(conv);
  gradient.dw.dtype = f32;
  gradient.dw.alignment = 4;
  expect_right(gradient, "cuda_grouped_gradient");
  if (!low_effort()) expect_right(backward_data(conv), "cuda_grouped");
}

TEST_P(DirectKernels, StemsWithRowsOfOddLength) {
  expect_right(layer({2, 3, 21, 37}, {16, 3, 3, 3}, {2}, {1}), "cuda_stem");
  if (low_effort()) return;
  expect_right(with_constant_weights(layer({2, 3, 45, 299}, {64, 3, 7, 7}, {2}, {3})), "cuda_stem");
  expect_right(layer({3, 1, 9, 5}, {8, 1, 5, 5}, {1}, {4}), "cuda_stem");
}

TEST_P(DirectKernels, StemsOfVolumes) {
  expect_right(layer({2, 3, 5, 6, 9}, {16, 3, 2, 3, 3}, {2, 1, 2}, {2, 1, 1}, {2, 1, 1}), "cuda_stem");
  if (low_effort()) return;
  expect_right(with_constant_weights(layer({2, 1, 5, 9, 40}, {32, 1, 3, 3, 3}, {1}, {1})), "cuda_stem");
  expect_right(layer({1, 3, 4, 12, 16}, {24, 3, 3, 7, 7}, {1, 2, 2}, {1, 3, 3}), "cuda_stem");
}

// Each launch reads what the last one wrote, with one workspace for all: dw becomes the weights that give the next x.
// A sparse dy keeps the values finite.
TEST_P(DirectKernels, GradientsKeepTheOrderOfAChain) {
  const Conv conv = low_effort() ? grouped_layers().front() : layer({8, 64, 56, 56}, {64, 4, 3, 3}, {2}, {1});
  const Device device = subject();
  const Plan weight = device.plan(backward_weight(conv), {.kernel = "cuda_grouped_gradient"});
  const Plan data = device.plan(backward_data(conv), {.kernel = "cuda_grouped"});
  Case given(weight.problem(), Data::integers);
  given.fill("dy", 0).set("dy", {0, 0, 1, 1}, 1).set("dy", {2, 0, 2, 1}, 1).set("dy", {1, 9, 2, 3}, -1);

  const auto chain = [&](bool waiting) {
    const auto upload = [&](const std::vector<std::byte>& bytes) {
      Buffer buffer = device.allocate(bytes.size());
      buffer.upload(bytes.data(), bytes.size());
      return buffer;
    };
    const Buffer x = upload(given.inputs.at("x"));
    const Buffer dy = upload(given.inputs.at("dy"));
    const Buffer w = device.allocate(footprint(conv.w).bytes());
    const Buffer workspace = device.allocate(weight.workspace_bytes());
    for (int turn = 0; turn < (low_effort() ? 2 : 50); ++turn) {
      weight.run(ConvBackwardWeightArguments{.dy = dy.data(), .x = x.data(), .dw = w.data()}, workspace.data());
      if (waiting) device.synchronize();
      data.run(ConvBackwardDataArguments{.dy = dy.data(), .w = w.data(), .dx = x.data()});
      if (waiting) device.synchronize();
    }
    std::vector<std::byte> result(x.size());
    x.download(result.data(), result.size());
    return result;
  };
  EXPECT_TRUE(chain(false) == chain(true));
}

STROP_TEST_ON_CUDA(DirectKernels);

}  // namespace
}  // namespace strop::test
