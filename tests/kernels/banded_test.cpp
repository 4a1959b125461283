// The GPU's family for depthwise planes, on each alignment of the rows and each way in which a band can lie.
#include <cmath>

#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"

namespace strop::test {
namespace {

class Banded : public Conformance {};

Conv planes(const Dims& x, const Dims& filter, const Dims& stride, const Dims& padding, const Dims& dilation = {1}) {
  Dims w{x[1], 1};
  w.insert(w.end(), filter.begin(), filter.end());
  return {.x = row_major(f16, x),
          .w = row_major(f16, w),
          .stride = stride,
          .padding = padding,
          .dilation = dilation,
          .groups = x[1],
          .epilogue = {.bias = true, .residual = true, .activation = relu}};
}

TEST_P(Banded, Forward) {
  std::vector convs{planes({3, 2, 9, 21}, {3, 5}, {2}, {1, 3}), planes({2, 2, 20, 24}, {5, 9}, {1}, {2, 4}, {2, 1})};
  if (!low_effort()) {
    convs.insert(convs.end(), {planes({5, 3, 7, 7}, {3, 3}, {1}, {1}), planes({5, 3, 14, 14}, {27, 27}, {1}, {13}),
                               planes({3, 2, 28, 28}, {7, 7}, {1}, {9}, {3}), planes({2, 2, 70, 136}, {3, 3}, {2}, {1}),
                               planes({2, 2, 31, 40}, {2, 4}, {3, 4}, {0}), planes({4, 3, 5, 12}, {1, 1}, {1}, {3}),
                               planes({2, 2, 60, 1}, {51, 5}, {1}, {25, 2}), planes({19, 3, 300}, {31}, {1}, {15})});
    Conv& multiplied = convs.emplace_back(planes({3, 2, 9, 16}, {3, 3}, {1}, {1}));
    multiplied.w = row_major(f16, {6, 1, 3, 3});
    multiplied.y = row_major(f32, multiplied.output().shape);
    Conv& causal = convs.emplace_back(planes({3, 2, 9, 16}, {4, 4}, {1}, {3}));
    causal.padding_after = {0};
    causal.x.strides[2] *= -1;
    convs.push_back(Layer{.c = 10, .k = 10, .h = 9, .w = 12, .filter = 13, .groups = 10}.conv(bf16));
  }
  std::vector<Case> cases;
  cases.reserve(convs.size());
  for (const Conv& conv : convs) cases.emplace_back(conv, Data::integers);
  cases.emplace_back(convs[0], Data::random);
  cases.emplace_back(convs[1], Data::integers).share("residual", "y");
  // In the stack, this row is next to another image.
  cases.emplace_back(convs[1], Data::integers).set("x", {0, 1, 19, 23}, NAN);
  check_families({"cuda_banded"}, cases, 3);
}

TEST_P(Banded, DataGradients) {
  // Mirrored, the first one's padding is negative.
  std::vector convs{planes({3, 2, 6, 8}, {2, 3}, {1}, {3, 5})};
  if (!low_effort()) convs.insert(convs.end(), {planes({3, 2, 17, 30}, {13, 6}, {1}, {6, 0}, {1, 2})});
  std::vector<Case> cases;
  for (const Conv& conv : convs) {
    cases.emplace_back(transposed(conv), Data::integers);
    if (!low_effort()) cases.emplace_back(backward_data(conv), Data::integers);
  }
  check_families({"cuda_banded"}, cases, 3);
}

STROP_TEST_ON_CUDA(Banded);

}  // namespace
}  // namespace strop::test
