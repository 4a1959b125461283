// The GPU's family for small groups on the ordinary cores, on each way in which its threads share out a problem.
#include <cmath>

#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"

namespace strop::test {
namespace {

class Channelwise : public Conformance {};

Conv volumes(const Dims& x, const Dims& w, const Dims& stride, const Dims& padding) {
  return {.x = row_major(f16, x),
          .w = row_major(f16, w),
          .stride = stride,
          .padding = padding,
          .groups = x[1] / w[1],
          .epilogue = {.bias = true, .residual = true, .activation = relu}};
}

std::vector<Conv> small_group_layers() {
  std::vector layers{Layer{.c = 12, .k = 12, .h = 7, .w = 19, .stride = 2, .groups = 12}.conv(f32)};
  layers.push_back(volumes({2, 6, 5, 4, 7}, {6, 1, 3, 2, 3}, {2, 1, 1}, {1, 0, 1}));
  if (low_effort()) return layers;
  for (const Layer& layer : {Layer{.n = 5, .c = 96, .k = 96, .h = 13, .w = 15, .filter = 7, .groups = 96},
                             Layer{.c = 6, .k = 12, .h = 11, .w = 17, .filter = 5, .stride = 3, .groups = 6},
                             Layer{.h = 7, .w = 9, .groups = 2}}) {
    layers.push_back(layer.conv(f32));
  }
  Conv& dilated = layers.emplace_back(Layer{.c = 20, .k = 20, .h = 11, .w = 13, .stride = 2, .groups = 5}.conv(f32));
  dilated.dilation = {2, 3};
  layers.push_back(Layer{.c = 12, .k = 12, .h = 9, .w = 14, .filter = 13, .groups = 12}.conv(bf16));
  layers.push_back(Layer{.c = 9, .k = 9, .groups = 3}.conv(f16));
  layers.push_back({.x = row_major(f32, {3, 7, 67}), .w = row_major(f32, {21, 1, 4}), .padding = {3}, .groups = 7});
  layers.push_back(volumes({1, 16, 8, 7, 9}, {16, 4, 7, 7, 3}, {1, 2, 2}, {3}));
  layers.push_back(volumes({3, 8, 1, 5, 6}, {8, 1, 1, 3, 3}, {3, 1, 1}, {1}));
  for (const auto& [r, s] : {std::pair{51, 5}, {5, 51}}) {
    layers.push_back(
        {.x = nhwc(f16, {2, 8, 11, 13}), .w = nhwc(f16, {8, 1, r, s}), .padding = {r / 2, s / 2}, .groups = 8});
  }
  return layers;
}

TEST_P(Channelwise, SmallGroupsInEveryDirection) {
  std::vector<Case> cases;
  for (const Conv& conv : small_group_layers()) {
    for (const Problem& problem : std::vector<Problem>{conv, transposed(conv), backward_weight(conv)})
      cases.emplace_back(problem, Data::integers);
  }
  const Conv conv = small_group_layers().front();
  cases.emplace_back(backward_data(conv), Data::random);
  cases.emplace_back(conv, Data::integers).share("residual", "y");
  // Only a pixel of dy beyond the row's end would take this to the first tap.
  cases.emplace_back(backward_weight(Layer{.w = 5, .groups = 64}.conv(f32)), Data::integers)
      .set("x", {1, 2, 3, 4}, NAN);
  for (const Case& each : cases) {
    check(each, {subject().plan(each.problem,
                                {.select = Select::heuristic, .kernel = device().target().platform + "_channelwise"})});
  }
}

STROP_TEST_ON_GPU(Channelwise);

}  // namespace
}  // namespace strop::test
