// f32 means f32, over its whole range, whichever units multiply it.
#include <bit>
#include <cmath>

#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"
#include "support/dice.hpp"

namespace strop::test {
namespace {

class SinglePrecision : public Conformance {
 protected:
  void SetUp() override {
    Conformance::SetUp();
    only_native();
  }
};

Gemm bare(const Product& product, bool constant) {
  Gemm gemm{.a = product.gemm(f32).a, .b = product.gemm(f32).b};
  gemm.b.constant = constant;
  return gemm;
}

Conv bare(const Layer& layer) {
  Conv conv = layer.conv(f32);
  conv.epilogue = {};
  return conv;
}

/// Finite values of every size, subnormal ones and the largest too.
std::vector<float> any_floats(std::int64_t count) {
  Dice dice(count);
  std::vector<float> values(count);
  for (float& value : values)
    value = std::bit_cast<float>(static_cast<std::uint32_t>(dice.between(1, 0x7f7fffff))) * dice.pick({-1.0F, 1.0F});
  values[1] = std::numeric_limits<float>::max(), values[2] = std::numeric_limits<float>::denorm_min();
  return values;
}

std::vector<float> identity(std::int64_t size) {
  std::vector<float> values(size * size);
  for (std::int64_t at = 0; at < size; ++at) values[at * size + at] = 1;
  return values;
}

Case scaled(const Problem& problem, int first, int second) {
  Case given(problem, Data::integers);
  for (const auto& [operand, exponent] : {std::pair(0, first), std::pair(1, second)}) {
    const std::string& name = problem.operands()[operand].name;
    std::vector<float> values = given.values(name);
    for (float& value : values) value = std::ldexp(value, exponent);
    given.assign(name, values);
  }
  given.note = " scaled by 2^" + std::to_string(first) + " and 2^" + std::to_string(second);
  return given;
}

TEST_P(SinglePrecision, AProductWithTheIdentityIsExact) {
  std::vector<Case> cases;
  for (const bool moderate : {false, true}) {
    const auto values = [moderate](std::int64_t count) {
      std::vector<float> all = any_floats(count);
      // With no huge value in their row, the others cannot be left to a slower way.
      for (float& value : all) value = moderate && std::abs(value) > 0x1p70F ? 1 / value : value;
      return all;
    };
    cases.emplace_back(bare({.m = 150, .n = 72, .k = 72}, true), Data::integers)
        .assign("a", values(std::int64_t{150} * 72))
        .assign("b", identity(72));
    cases.emplace_back(bare({.m = 72, .n = 40, .k = 72, .layout = "tn"}, false), Data::integers)
        .assign("a", identity(72))
        .assign("b", values(std::int64_t{72} * 40));
  }
  check(cases, 3);
}

TEST_P(SinglePrecision, SumsAreExactAtBothEndsOfTheRange) {
  std::vector<Problem> problems{bare({.m = 40, .n = 136, .k = 200}, false), bare(Layer{.c = 40, .k = 24})};
  if (!low_effort()) problems.emplace_back(backward_data(bare(Layer{.c = 24, .k = 40, .stride = 2})));
  std::vector<Case> cases;
  for (const Problem& problem : problems) {
    for (const auto& [first, second] : {std::pair(60, 55), {40, 36}, {-149, 100}, {125, -130}, {-70, -75}})
      cases.push_back(scaled(problem, first, second));
    const Operand& input = problem.operands()[0];
    const Operand& weights = problem.operands()[1];
    for (const float value : {INFINITY, NAN}) {
      cases.emplace_back(problem, Data::integers).set(input.name, Dims(input.tensor.shape.size(), 1), value);
      cases.emplace_back(problem, Data::integers).set(weights.name, Dims(weights.tensor.shape.size(), 0), -value);
    }
  }
  check(cases, 3);
}

TEST_P(SinglePrecision, EveryLayoutKeepsTheRule) {
  std::vector<Case> cases;
  for (const char* layout : {"nt", "nn", "tn", "tt"}) {
    cases.emplace_back(Product{.m = 200, .n = 72, .k = 300, .layout = layout}.gemm(f32), Data::random);
    if (low_effort()) break;
    cases.emplace_back(Product{.m = 37, .n = 260, .k = 1001, .layout = layout}.gemm(f32), Data::random);
  }
  for (const std::int64_t filter : {1, 3}) {
    Conv conv = Layer{.c = 48, .k = 40, .h = 10, .w = 14, .filter = filter}.conv(f32);
    conv.x = row_major(f32, conv.x.shape);
    conv.w = row_major(f32, conv.w.shape);
    cases.emplace_back(conv, Data::random);
  }
  check(cases, 4);
}

STROP_TEST_ON_CUDA(SinglePrecision);

}  // namespace
}  // namespace strop::test
