// The values, sizes and layouts at which kernels have been known to go wrong.
#include <cmath>

#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

class Values : public Conformance {
 protected:
  Case& add(const Problem& problem) { return cases_.emplace_back(problem, Data::integers); }
  void check_all(int more = 0) { check(cases_, more); }

 private:
  std::vector<Case> cases_;
};

/// At low effort, only the first few of variants that each need a compilation of their own.
template <class Item>
std::vector<Item> affordable(std::vector<Item> items, std::size_t few = 1) {
  if (low_effort()) items.erase(items.begin() + few, items.end());
  return items;
}

/// Calls `use` with the operation as it is after `change` to each operand in turn.
void with_each_operand(Conv conv, const std::function<Tensor(Tensor)>& change,
                       const std::function<void(const Problem&, const std::string&)>& use) {
  const Tensor output = conv.output();
  conv.y = output;
  conv.epilogue.residual = output;
  const auto changed = [&](const std::string& name, auto assign) {
    Conv copy = conv;
    assign(copy);
    use(copy, name);
  };
  changed("x", [&](Conv& copy) { copy.x = change(copy.x); });
  changed("w", [&](Conv& copy) { copy.w = change(copy.w); });
  changed("bias", [&](Conv& copy) { copy.epilogue.bias = change(row_major(output.dtype, {output.shape[1]})); });
  changed("residual", [&](Conv& copy) { copy.epilogue.residual = change(output); });
  changed("y", [&](Conv& copy) { copy.y = change(output); });
}

void with_each_operand(Gemm gemm, const std::function<Tensor(Tensor)>& change,
                       const std::function<void(const Problem&, const std::string&)>& use) {
  const Tensor output = gemm.output();
  gemm.c = gemm.d = output;
  const auto changed = [&](const std::string& name, auto assign) {
    Gemm copy = gemm;
    assign(copy);
    use(copy, name);
  };
  changed("a", [&](Gemm& copy) { copy.a = change(copy.a); });
  changed("b", [&](Gemm& copy) { copy.b = change(copy.b); });
  changed("bias", [&](Gemm& copy) { copy.epilogue.bias = change(row_major(output.dtype, {output.shape.back()})); });
  changed("c", [&](Gemm& copy) { copy.c = change(output); });
  changed("d", [&](Gemm& copy) { copy.d = change(output); });
}

/// The same for every typical problem.
void with_each_operand(const std::function<Tensor(Tensor)>& change,
                       const std::function<void(const Problem&, const std::string&)>& use) {
  for (const Layer& layer : affordable(typical_layers())) with_each_operand(layer.conv(), change, use);
  if (!low_effort()) with_each_operand(Product{}.gemm(), change, use);
}

TEST_P(Values, EmptyOutputsSucceed) {
  for (Layer layer : affordable(typical_layers())) {
    layer.n = 0;
    add(layer.conv());
  }
  add(Layer{.k = 0}.conv());
  add(Product{.m = 0}.gemm());
  add(Product{.n = 0}.gemm());
  Gemm no_batch = Product{}.gemm();
  no_batch.a = row_major(f16, {0, 77, 88});
  add(no_batch);
  check_all();
}

TEST_P(Values, AnEmptyInputGivesTheEpilogueOfZero) {
  for (Layer layer : affordable(typical_layers())) {
    layer.h = 0;
    Conv conv = layer.conv();
    conv.padding = {layer.filter / 2 + 1};
    ASSERT_GT(element_count(conv.output()), 0);
    add(conv).fill("bias", 3).fill("residual", 1).expect(4);
  }
  add(Layer{.c = 0}.conv()).fill("bias", 3).fill("residual", 1).expect(4);
  check_all();
}

TEST_P(Values, NoDepthGivesBetaTimesC) {
  for (Product product : typical_products()) {
    product.k = 0;
    Gemm gemm = product.gemm();
    gemm.beta = 10;
    add(gemm).fill("c", 1).fill("bias", 0).expect(10);
  }
  check_all(1);
}

TEST_P(Values, BetaZeroNeverReadsC) {
  for (const Product& product : typical_products()) {
    add(product.gemm()).fill("c", nan).scalars = {{"beta", 0}};
    add(product.gemm()).scalars = {{"alpha", -2}, {"beta", 0.5}};
    Gemm planned_so = product.gemm();  // Its D starts as NaN.
    planned_so.beta = 0;
    if (!low_effort()) add(planned_so);
  }
  check_all();
}

TEST_P(Values, SumsAndAlphaStayInF32) {
  const Product product{.m = 8, .n = 24, .k = 4096};
  const auto gemm = [&](float factor, double alpha) -> Case& {
    Case& added = add(product.gemm()).fill("a", factor).fill("b", factor).fill("bias", 0).fill("c", 0);
    added.scalars = {{"alpha", alpha}};
    return added;
  };
  gemm(1, 1).expect(4096);
  gemm(16, 1).expect(infinity);
  gemm(256, 0x1p-26).expect(4);  // Neither alpha nor any partial sum fits into f16.
  const Layer deep{.n = 1, .c = 4096, .k = 24, .h = 2, .w = 4, .filter = 1};
  add(deep.conv()).fill("x", 1).fill("w", 1).fill("bias", 0).fill("residual", 0).expect(4096);
  for (const Layer& layer : typical_layers()) {
    add(layer.conv()).fill("x", 256).fill("w", 256).expect(infinity);
    // Sums beyond 2,048 lose their last bits in f16, and the bias brings those bits into view.
    const std::int64_t sum = 7 * 9 * layer.filter * layer.filter * (layer.c / layer.groups);
    add(layer.conv()).fill("x", 7).fill("w", 9).fill("bias", static_cast<float>(sum % 64 - sum));
  }
  check_all(2);
}

TEST_P(Values, ALongSumOfLikeTermsPassesItsCheck) {
  const std::int64_t depth = low_effort() ? 2048 : 65'536;
  Case given(Gemm{.a = row_major(f32, {32, depth}), .b = row_major(f32, {depth, 32})}, Data::integers);
  given.fill("a", 1).fill("b", 0.1F);
  const Measurement result = subject().verify(subject().plan(given.problem, {.workspace_limit = 0}), &given.inputs);
  EXPECT_TRUE(result.ok()) << result.reason;
}

TEST_P(Values, EachOperandMayBeMisaligned) {
  with_each_operand(misaligned, [&](const Problem& problem, const std::string& /*name*/) { add(problem); });
  check_all();
}

TEST_P(Values, APlanForAlignedPointersRefusesOthersByName) {
  const Problem problem = typical_layers().front().conv();
  const Buffer memory = subject().allocate(8 << 20);
  const auto at = [&](std::size_t slot) { return static_cast<std::byte*>(memory.data()) + (slot << 20U); };
  const auto plans = sample({problem});
  for (const Plan& plan : plans.front()) {
    for (const Operand& moved : problem.operands()) {
      std::vector<Binding> bindings;
      for (const Operand& each : problem.operands()) {
        bindings.push_back({each.name, at(bindings.size()) + (&each == &moved ? 2 : 0)});
      }
      EXPECT_ERROR(plan.run({bindings, {}, at(6)}, at(7)), invalid_argument, moved.name + " is aligned to 2 bytes")
          << describe(plan);
    }
  }
}

TEST_P(Values, AnyNumberOfChannelsRuns) {
  for (const auto& [c, k] : affordable<std::pair<int, int>>({{3, 45}, {90, 1}, {1, 2}, {2, 90}, {9, 3}, {45, 9}}, 2)) {
    add(Layer{.c = c, .k = k}.conv());
    if (low_effort()) continue;
    add(Layer{.c = c}.conv());
    add(Layer{.k = k}.conv());
    add(Layer{.c = c, .k = c, .groups = c}.conv());
    add(Product{.n = k, .k = c}.gemm());
  }
  check_all();
}

TEST_P(Values, TheStrideOfASingleElementMeansNothing) {
  const auto scramble = [](Tensor tensor) {
    for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
      if (tensor.shape[dim] == 1) tensor.strides[dim] = dim % 2 == 0 ? -12'345 : 1'000'000'007;
    }
    return tensor;
  };
  const auto add_scrambled = [&](const auto& operation) {
    with_each_operand(operation, scramble, [&](const Problem& problem, const std::string& name) {
      EXPECT_EQ(problem.key(), Problem(operation).key()) << name;
      if (name == "x" || name == "a") add(problem);
    });
  };
  for (Layer layer : affordable(typical_layers())) {
    layer.n = layer.h = 1;
    add_scrambled(layer.conv());
  }
  add_scrambled(Product{.m = 1}.gemm());
  check_all();
}

TEST_P(Values, InputsMayBeBroadcast) {
  for (const bool innermost : affordable<bool>({false, true})) {
    const auto broadcast = [innermost](Tensor tensor) {
      *(innermost ? std::ranges::min_element(tensor.strides) : std::ranges::max_element(tensor.strides)) = 0;
      return tensor;
    };
    for (const Layer& layer : affordable(typical_layers())) {
      Conv conv = layer.conv();
      conv.y = conv.output();
      add(Conv{broadcast(conv.x), conv.w, conv.y, conv.stride, conv.padding, {}, {}, conv.groups, conv.epilogue});
      conv.epilogue.residual = broadcast(*conv.y);
      add(conv);
      conv.w = broadcast(conv.w);
      conv.epilogue.bias = row_major(f16, {1});
      add(conv);
    }
    Gemm gemm = Product{}.gemm();
    gemm.c = broadcast(gemm.output());
    add(gemm);
    gemm.a = broadcast(gemm.a);
    gemm.b = broadcast(gemm.b);
    add(gemm);
  }
  check_all();
}

TEST_P(Values, ViewsMayBeReversed) {
  const auto outermost = [](Tensor tensor) {
    *std::ranges::max_element(tensor.strides) *= -1;
    return tensor;
  };
  const auto all = [](Tensor tensor) {
    for (std::int64_t& stride : tensor.strides) stride = -stride;
    return tensor;
  };
  const auto use = [&](const Problem& problem, const std::string& /*name*/) { add(problem); };
  with_each_operand(outermost, use);
  if (!low_effort()) with_each_operand(Layer{}.conv(), all, use);
  if (!low_effort()) with_each_operand(Product{}.gemm(), all, use);
  check_all();
}

TEST_P(Values, GapsAreNeitherReadNorWritten) {
  const auto use = [&](const Problem& problem, const std::string& /*name*/) { add(problem); };
  // Between pixels, as in a slice of a concatenation, and between the rows of an image or a matrix.
  with_each_operand([](const Tensor& tensor) { return with_gap(tensor, tensor.shape.size() == 4 ? 3 : 0, 8); }, use);
  if (!low_effort()) {
    with_each_operand([](const Tensor& tensor) { return with_gap(tensor, tensor.shape.size() / 2, 24); }, use);
    with_each_operand(
        Layer{}.conv(), [](const Tensor& tensor) { return with_gap(tensor, 0, 3); }, use);
  }
  Gemm gemm = Product{}.gemm();
  gemm.d = with_gap(gemm.output(), 0, 5);
  add(gemm);
  check_all(1);
}

TEST_P(Values, TheResidualMayBeTheInputOrTheOutput) {
  for (Layer layer : typical_layers()) {
    add(layer.conv()).share("residual", "y");
    if (layer.stride != 1) continue;
    layer.c = layer.k;
    add(layer.conv()).share("residual", "x");
  }
  for (const Product& product : typical_products()) add(product.gemm()).share("c", "d");
  add(Product{.m = 8, .n = 24, .k = 4096}.gemm()).share("c", "d");
  check_all(1);
}

TEST_P(Values, DilationCountsOnlyBetweenTaps) {
  for (const std::int64_t groups : affordable<std::int64_t>({1, 8, 32})) {
    const auto dilated = [&](std::int64_t height, std::int64_t filter, std::int64_t dilation) {
      Conv conv = Layer{.c = 32, .k = 32, .h = height, .w = 8, .filter = filter, .groups = groups}.conv();
      conv.padding = {0};
      conv.dilation = {dilation};
      return conv;
    };
    EXPECT_EQ(add(dilated(8, 3, 2)).output().tensor.shape[2], 4);
    EXPECT_EQ(add(dilated(1, 1, 3)).output().tensor.shape[2], 1);
    EXPECT_ERROR(Problem(dilated(4, 3, 2)), invalid_argument, "reaches over 5", "padded input has 4");
  }
  check_all();
}

// The bias carries each channel far into an activation's tails, where approximations overflow.
TEST_P(Values, ActivationsHoldOverTheWholeRange) {
  constexpr std::array range{nan, infinity, 60'000.F, -60'000.F, 100.F, -100.F, 12.F, -12.F, 6.F, -6.F, 3.F, -3.F, 0.F};
  std::vector<Case> cases;
  for (const Activation activation :
       affordable<Activation>({gelu, relu, relu6, leaky_relu, hardswish, sigmoid, silu, gelu_tanh})) {
    Gemm gemm = Product{.k = 8}.gemm();
    gemm.epilogue.activation = activation;
    gemm.d = row_major(f32, gemm.output().shape);
    std::vector<float> bias(136);
    for (std::size_t index = 0; index < bias.size(); ++index) bias[index] = range[index % range.size()];
    cases.emplace_back(gemm, Data::random).assign("bias", bias);
    if (low_effort()) continue;
    Conv conv = typical_layers()[static_cast<std::size_t>(activation) % typical_layers().size()].conv();
    conv.epilogue.activation = activation;
    cases.emplace_back(conv, Data::random).assign("bias", bias);
  }
  check(cases);
}

STROP_TEST_ON_EACH_DEVICE(Values);

}  // namespace
}  // namespace strop::test
