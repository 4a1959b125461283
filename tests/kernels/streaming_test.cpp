// The streaming convolutions, on each way in which a tile, its halo and its filters can lie.
#include <cmath>

#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"

namespace strop::test {
namespace {

class Streaming : public Conformance {
 protected:
  void check_both(const std::vector<Case>& cases, int more) {
    check_families({"cuda_mma_stream", "sm90_stream"}, cases, more);
  }
};

Conv streamed(const Dims& x, const Dims& w, const Dims& padding, const Dims& stride = {1}, const Dims& dilation = {1}) {
  Conv conv{.x = channels_last(f16, x),
            .w = channels_last(f16, w),
            .stride = stride,
            .padding = padding,
            .dilation = dilation,
            .groups = x[1] / w[1],
            .epilogue = {.bias = true, .residual = true, .activation = relu}};
  conv.w.constant = true;
  return conv;
}

TEST_P(Streaming, Forward) {
  std::vector convs{streamed({3, 24, 9, 70}, {20, 24, 3, 3}, {1}), streamed({1, 16, 5, 9, 10}, {16, 8, 3, 3, 3}, {1}),
                    streamed({2, 16, 11, 21}, {3, 16, 3, 5}, {1, 2}, {2})};
  convs[2].w.constant = false;
  if (!low_effort()) {
    convs.insert(
        convs.end(),
        {streamed({2, 80, 20, 33}, {80, 80, 3, 3}, {1}), streamed({9, 48, 13, 17}, {64, 48, 5, 5}, {2}),
         streamed({1, 160, 7, 130}, {128, 160, 3, 3}, {1}), streamed({1, 64, 30, 140}, {1, 64, 11, 11}, {5}),
         streamed({2, 32, 700}, {32, 32, 7}, {9}, {1}, {3}), streamed({9, 64, 300}, {24, 64, 11}, {5}, {2}),
         streamed({2, 32, 19, 40}, {32, 32, 3, 3}, {4, 2}, {1}, {4, 2}),
         streamed({2, 8, 21, 37}, {40, 8, 4, 4}, {1}, {2}), streamed({1, 96, 4, 12, 20}, {96, 96, 3, 3, 3}, {1}),
         streamed({2, 16, 9, 17, 18}, {32, 16, 3, 3, 3}, {1}, {2}),
         streamed({2, 32, 9, 10, 12}, {32, 8, 3, 3, 3}, {1}, {1, 2, 2}),
         streamed({2, 64, 9, 9, 9}, {32, 16, 1, 3, 3}, {0}), streamed({2, 16, 3, 5}, {16, 16, 2, 2}, {4})});
    Conv& wide = convs.emplace_back(streamed({2, 32, 12, 19}, {18, 32, 3, 3}, {2}));
    wide.padding_after = {0};
    wide.y = channels_last(f32, wide.output().shape);
    wide.w = row_major(f16, wide.w.shape);
  }
  std::vector<Case> cases;
  cases.reserve(convs.size());
  for (const Conv& conv : convs) cases.emplace_back(conv, Data::integers);
  cases.emplace_back(convs[0], Data::random);
  cases.emplace_back(convs[0], Data::integers).share("residual", "y");
  check_both(cases, 5);
}

TEST_P(Streaming, DataGradients) {
  std::vector convs{streamed({2, 24, 7, 19}, {16, 24, 3, 2}, {1, 3})};
  if (!low_effort()) convs.push_back(streamed({1, 32, 6, 9, 11}, {16, 16, 3, 3, 3}, {1}, {1}, {1, 1, 2}));
  std::vector<Case> cases;
  for (const Conv& conv : convs) {
    cases.emplace_back(transposed(conv), Data::integers);
    if (!low_effort()) cases.emplace_back(backward_data(conv), Data::integers);
  }
  check_both(cases, 4);
}

// A plane of padding is skipped, an odd tap is paired with zeros, and the sums of one tile pass on to the next.
TEST_P(Streaming, WhatIsNotFiniteReachesOnlyItsOutputs) {
  const Conv conv = streamed({1, 16, 5, 9, 10}, {16, 8, 3, 3, 3}, {1});
  std::vector<Case> cases;
  for (const float value : {NAN, INFINITY}) {
    cases.emplace_back(conv, Data::integers).set("x", {0, 7, 4, 8, 7}, value);
    cases.emplace_back(conv, Data::integers).set("w", {9, 3, 0, 1, 1}, value);
  }
  check_both(cases, 6);
}

STROP_TEST_ON_CUDA(Streaming);

}  // namespace
}  // namespace strop::test
