// A NaN or an infinity reaches the outputs that depend on it, and no others. Padding is zeros, which are multiplied.
#include <cmath>

#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"
#include "support/dice.hpp"

namespace strop::test {
namespace {

class Nonfinite : public Conformance {};

std::vector<Problem> every_direction(const Conv& conv) {
  return {conv, transposed(conv), backward_data(conv), backward_weight(conv)};
}

/// Beside the typical ones, those whose kernels fill their tiles with zeros in other ways.
std::vector<Conv> filled_layers() {
  std::vector<Conv> convs;
  for (const Layer& layer : typical_layers()) convs.push_back(layer.conv());
  Conv& strided = convs.emplace_back(Layer{.c = 16, .k = 16, .h = 7, .stride = 2, .groups = 8}.conv());
  strided.w.constant = false;
  strided.epilogue = {.activation = relu6};
  if (low_effort()) return convs;
  convs.push_back(Layer{.n = 5, .h = 30, .w = 9, .filter = 7, .groups = 64}.conv(bf16));
  convs.push_back(Layer{.c = 8, .k = 56, .h = 9, .groups = 8}.conv());
  convs.push_back(Layer{.h = 9, .w = 11, .stride = 2, .groups = 2}.conv());
  convs.push_back(Layer{.h = 1, .w = 1, .filter = 5, .groups = 64}.conv());
  convs.push_back(Layer{.h = 9, .w = 19, .groups = 64}.conv(f32));
  convs.emplace_back(Layer{.c = 3, .h = 12, .w = 17}.conv()).dilation = {2};
  convs.emplace_back(Layer{.h = 9, .w = 16, .filter = 5, .groups = 64}.conv()).x = nchw(f16, {2, 64, 9, 16});
  return convs;
}

Dims last_index(Dims shape) {
  for (std::int64_t& size : shape) --size;
  return shape;
}

Dims middle_index(Dims shape) {
  for (std::int64_t& size : shape) size /= 2;
  return shape;
}

/// The images or, in a weight gradient, x. The other factor never has padding.
const Operand& padded_factor(const Problem& problem) {
  return problem.operands()[problem.operation() == "conv_backward_weight" ? 1 : 0];
}

const Operand& other_factor(const Problem& problem) {
  return problem.operands()[problem.operation() == "conv_backward_weight" ? 0 : 1];
}

TEST_P(Nonfinite, APixelReachesItsWindowsAndNothingElse) {
  std::vector<Case> cases;
  for (const Conv& conv : filled_layers()) {
    for (const Problem& problem : every_direction(conv)) {
      const auto& [name, tensor, output] = padded_factor(problem);
      Dims corner = last_index(tensor.shape);  // Where one image meets the next in memory.
      corner[0] = 0;
      cases.emplace_back(problem, Data::integers).set(name, corner, NAN);
      Case& middle = cases.emplace_back(problem, Data::integers).set(name, middle_index(tensor.shape), INFINITY);
      if (problem.find("residual") != nullptr) middle.share("residual", "y");
      if (!low_effort()) cases.emplace_back(problem, Data::integers).set(name, {1, 0, 0, 0}, -INFINITY);
    }
  }
  check(cases, 1);
}

TEST_P(Nonfinite, Relu6KeepsAnInfinityFromShowing) {
  Conv conv = Layer{.groups = 64}.conv();
  conv.epilogue = {.activation = relu6};
  Case given(conv, Data::integers);
  check({given.fill("x", 2).fill("w", 1).set("x", {1, 9, 2, 3}, INFINITY).expect(6)}, 1);
}

TEST_P(Nonfinite, AWeightReachesEveryOutputOfItsFilterThroughThePaddingToo) {
  only_native();
  std::vector<Case> cases;
  for (const Conv& conv : filled_layers()) {
    for (const Problem& problem : every_direction(conv)) {
      const auto& [name, tensor, output] = other_factor(problem);
      cases.emplace_back(problem, Data::integers).set(name, {1, 0, 0, 0}, INFINITY);
      if (!low_effort()) cases.emplace_back(problem, Data::integers).set(name, last_index(tensor.shape), NAN);
    }
  }
  // The CPU leaves out the taps above and below lines this long, unless a weight is not finite.
  for (const Dims& tap : {Dims{1, 0, 0, 1}, Dims{63, 63, 2, 1}}) {
    if (GetParam() == "cpu") cases.emplace_back(Layer{.w = 9}.conv(f32), Data::integers).set("w", tap, INFINITY);
  }
  // The references are held to it too. In a single pixel, the first tap meets nothing but padding.
  for (const Problem& problem : every_direction(Layer{.n = 1, .c = 8, .k = 8, .h = 1, .w = 1, .groups = 8}.conv())) {
    if (problem.operation() == "conv_backward_weight") {
      Case& added = cases.emplace_back(problem, Data::integers).fill("x", 0).set("dy", {0, 0, 0, 0}, NAN).expect(0);
      std::fill_n(added.expected->begin(), 9, NAN);
      continue;
    }
    Case& added = cases.emplace_back(problem, Data::integers);
    for (const Operand& operand : problem.operands()) {
      if (!operand.output) added.fill(operand.name, 0);
    }
    added.set("w", {0, 0, 0, 0}, INFINITY).expect(0).expected->front() = NAN;
  }
  check(cases, 1);
}

TEST_P(Nonfinite, RandomProblemsWithSomeInEachFactor) {
  if (low_effort()) GTEST_SKIP() << "each costs a compilation";
  only_native();
  std::vector<Case> cases;
  for (const Conv& conv : small_random_convs(50)) {
    for (const Problem& problem : every_direction(conv)) {
      Dice dice(hash_of(problem.key()));
      for (const auto& [name, tensor, output] : problem.operands().first(2)) {
        Dims index = tensor.shape;
        for (std::int64_t& at : index) at = dice.between(0, at - 1);
        cases.emplace_back(problem, Data::random).set(name, index, dice.pick({NAN, INFINITY}));
      }
    }
  }
  check(cases);
}

TEST_P(Nonfinite, TheEpiloguesOperandsAndAProductsReachTheirOwnOutputs) {
  std::vector<Case> cases;
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    for (const Layer& layer : typical_layers())
      cases.emplace_back(layer.conv(), Data::integers).set("bias", {7}, value).set("residual", {1, 2, 3, 4}, value);
    for (const Product& product : typical_products()) {
      cases.emplace_back(product.gemm(), Data::integers).set("a", {1, 0}, value).set("b", {product.k - 1, 8}, value);
      cases.emplace_back(product.gemm(), Data::integers).set("bias", {7}, value).set("c", {2, product.n - 1}, value);
    }
    if (low_effort()) break;
  }
  check(cases, 1);
}

STROP_TEST_ON_EACH_DEVICE(Nonfinite);

}  // namespace
}  // namespace strop::test
