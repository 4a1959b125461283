// What a graph infers, refuses and fuses, none of which needs a device.
#include "graph/bench.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class Described : public testing::Test {
 protected:
  TensorId input(Dims shape, bool constant = true) {
    return graph.input({.dtype = f16, .shape = std::move(shape), .constant = constant});
  }
  TensorId conv(TensorId from) { return graph.conv(from, w, {.padding = {1}}); }
  TensorId rectified(TensorId from) { return graph.activation(from, relu); }

  /// How the graph would be fused with this output.
  std::string fused(TensorId result) const {
    Graph copy = graph;
    copy.output(result);
    return fusion_of(copy);
  }

  Graph graph;
  const Tensor image = nhwc(f16, {2, 8, 6, 6});
  TensorId x = graph.input("x", image);
  TensorId w = graph.input("w", constant(nhwc(f16, {8, 8, 3, 3})));
};

TEST_F(Described, ShapesAndLayoutsAreInferred) {
  const TensorId small = graph.conv(x, w, {.stride = {2}, .padding = {1}});
  EXPECT_EQ(graph.tensor(small), nhwc(f16, {2, 8, 3, 3}));
  EXPECT_EQ(graph.tensor(graph.conv(input({2, 8, 6, 6}), w)), nchw(f16, {2, 8, 4, 4}));
  const ConvNode strided{.stride = {2}, .padding = {1}};
  EXPECT_EQ(graph.tensor(graph.conv_transpose(small, w, {.stride = {2}, .padding = {1}, .output_padding = {1}})),
            image);
  EXPECT_EQ(graph.tensor(graph.conv_backward_data(small, w, image.shape, strided)), image);
  EXPECT_EQ(graph.tensor(graph.conv_backward_weight(small, x, {8, 8, 3, 3}, strided)), nhwc(f16, {8, 8, 3, 3}));
  EXPECT_EQ(graph.tensor(graph.matmul(input({3, 1, 4, 5}), input({2, 5, 7}))), row_major(f16, {3, 2, 4, 7}));
  EXPECT_EQ(graph.tensor(graph.add(input({8, 1, 1}), x)), image);
  EXPECT_EQ(graph.tensor(add_batch_norm(graph, x)), image);
}

TEST_F(Described, LaterNodesFollowAnOutputsDeclaration) {
  const TensorId first = conv(x);
  const TensorId second = rectified(first);
  EXPECT_EQ(graph.output(first, {.name = "y", .id = 7, .dtype = f32, .layout = Layout::row_major}), 7);
  EXPECT_EQ(graph.id("y"), 7);
  EXPECT_EQ(graph.outputs(), std::vector<TensorId>{7});
  EXPECT_EQ(graph.tensor(second), nchw(f32, image.shape));
  EXPECT_ERROR(graph.tensor(first), invalid_argument, "no tensor has the id");
}

TEST_F(Described, ACopyAndItsOriginalChangeApart) {
  const TensorId first = conv(x);
  const Graph kept = graph;
  const std::string before = kept.to_json();
  Graph grown = graph;
  grown.activation(first, relu);
  EXPECT_EQ(graph.to_json(), before);
  graph.output(first, {.dtype = f32});
  EXPECT_EQ(graph.tensor(first).dtype, f32);
  EXPECT_EQ(grown.tensor(first).dtype, f16);
  EXPECT_EQ(kept.to_json(), before);
}

TEST(GraphTypes, DefaultsServeWhereATensorDoesNotSay) {
  Graph graph({.dtype = bf16, .intermediate_dtype = f32, .tf32 = true});
  const TensorId a = graph.input({.shape = {4, 4}});
  const TensorId inner = graph.matmul(a, graph.input({.dtype = f16, .shape = {4, 4}}));
  const TensorId outer = graph.output(graph.matmul(inner, inner));
  EXPECT_EQ(graph.tensor(a).dtype, bf16);
  EXPECT_EQ(graph.tensor(inner).dtype, f32);
  EXPECT_EQ(graph.tensor(outer).dtype, bf16);
  EXPECT_WORDS(graph.steps().back().problem.key(), "tf32");
  EXPECT_ERROR(Graph({.dtype = DType::i8}), invalid_argument, "dtype has type i8");
}

TEST_F(Described, ErrorsNameTheNodeOrTheTensorAndChangeNothing) {
  const TensorId y = graph.conv(x, w, {.name = "y"});
  const TensorId odd = graph.input("odd", {f16, {4, 4, 1, 1}});
  const std::string before = graph.to_json();
  EXPECT_ERROR(graph.conv(x, odd, {.name = "stem"}), invalid_argument, "stem = conv(x, odd)", "8 channels");
  EXPECT_ERROR(graph.conv(x, w, {.output_padding = {1}}), invalid_argument, "only a transposed");
  EXPECT_ERROR(graph.conv_backward_data(y, w, {2, 8, 9, 9}), invalid_argument, "(y, w)", "dy has shape");
  EXPECT_ERROR(graph.conv_backward_weight(y, x, {8}), invalid_argument, "(y, x)", "dw has 1");
  EXPECT_ERROR(graph.matmul(x, odd), invalid_argument, "matmul(x, odd)", "6 columns");
  EXPECT_ERROR(graph.add(x, y, "sum"), invalid_argument, "sum = add(x, y)", "do not broadcast");
  EXPECT_ERROR(graph.add(x, 12, "sum"), invalid_argument, "sum reads the id 12");
  EXPECT_ERROR(graph.activation(x, leaky_relu, {.slope = NAN}), invalid_argument, "leaky_relu(x)", "finite");
  EXPECT_ERROR(graph.batch_norm(x, {.scale = odd}), invalid_argument, "batch norm of x needs");
  EXPECT_ERROR(graph.batch_norm(x, {"", odd, odd, odd, odd}), invalid_argument, "odd has shape", "8 channels of x");
  EXPECT_ERROR(graph.input("x", image), invalid_argument, "two tensors are named 'x'");
  EXPECT_ERROR(graph.input("a\nb", image), invalid_argument, "'a'", "control character");
  EXPECT_ERROR(graph.input({.name = "z", .id = x}), invalid_argument, "z is given the id", "which x has");
  EXPECT_ERROR(graph.input({.name = "z", .shape = {-1}}), invalid_argument, "z has shape [-1]");
  EXPECT_ERROR(graph.output(x), invalid_argument, "x is an input");
  EXPECT_ERROR(graph.output(y, {.shape = {2, 8, 6, 6}}), invalid_argument, "y is declared with shape", "[2, 8, 4, 4]");
  EXPECT_ERROR(graph.output(y, {.name = "z", .strides = {0, 1, 8, 32}}), invalid_argument, "z", "cannot overlap");
  EXPECT_ERROR(graph.output(y, {.constant = true}), invalid_argument, "y", "cannot be constant");
  EXPECT_ERROR(graph.steps(), invalid_argument, "no output");
  EXPECT_ERROR(graph.id("z"), invalid_argument, "no tensor is named 'z'");
  EXPECT_EQ(graph.to_json(), before);
  EXPECT_EQ(graph.tensor(y), nhwc(f16, {2, 8, 4, 4}));
}

TEST_F(Described, AConvolutionTakesAllThatItsEpilogueCan) {
  const TensorId channels = input({8, 1, 1});
  EXPECT_EQ(fused(rectified(graph.add(x, add_batch_norm(graph, conv(x))))), "conv+batch_norm+add+relu");
  EXPECT_EQ(fused(graph.multiply(channels, add_batch_norm(graph, graph.add(conv(x), channels)))),
            "conv+add+batch_norm+multiply");
  EXPECT_EQ(fused(graph.add(rectified(conv(x)), x)), "conv+relu+add");
  EXPECT_EQ(fused(rectified(graph.add(graph.conv_transpose(x, w), channels))), "conv_transpose+add+relu");
  EXPECT_EQ(fused(rectified(graph.add(add_batch_norm(graph, conv(x)), add_batch_norm(graph, conv(x))))),
            "conv+batch_norm conv+batch_norm+add+relu");
  EXPECT_EQ(fused(add_batch_norm(graph, conv(x), false)), "conv+batch_norm");
}

TEST_F(Described, AFusedProblemIsTheOneThatACallerWouldWrite) {
  graph.output(rectified(graph.add(graph.add(conv(x), input({8, 1, 1})), x)));
  const Conv plain{.x = image,
                   .w = graph.tensor(w),
                   .padding = {1},
                   .epilogue = {.bias = true, .residual = true, .activation = relu}};
  EXPECT_EQ(graph.steps().at(0).problem.key(), Problem(plain).key());
}

TEST_F(Described, AMatmulTakesABiasAnAddendAndAnActivation) {
  const auto product = [&] { return graph.matmul(x, input({6, 6})); };
  EXPECT_EQ(fused(graph.activation(graph.add(graph.add(product(), input({6})), x), gelu)), "matmul+add+add+gelu");
  EXPECT_EQ(fused(graph.add(rectified(product()), x)), "matmul+relu+add");
  EXPECT_EQ(fused(rectified(graph.multiply(product(), input({6})))), "matmul+multiply+relu");
}

TEST_F(Described, AProgramTakesWhatAFormulaCannot) {
  EXPECT_EQ(fused(rectified(graph.add(graph.multiply(conv(x), x), x))), "conv+multiply+add+relu");
  EXPECT_EQ(fused(rectified(add_batch_norm(graph, rectified(conv(x))))), "conv+relu+batch_norm+relu");
  const TensorId p = graph.matmul(x, input({6, 6}));
  EXPECT_EQ(fused(graph.multiply(p, graph.activation(p, sigmoid))), "matmul+sigmoid+multiply");
  EXPECT_EQ(fused(graph.add(p, p)), "matmul+add");
  EXPECT_EQ(fused(add_batch_norm(graph, graph.activation(rectified(x), gelu), false)), "relu+gelu+batch_norm");
}

TEST_F(Described, ALongChainIsCutWhereItsProgramIsFull) {
  TensorId flow = conv(x);
  for (int count = 0; count < 40; ++count) flow = graph.activation(flow, silu);
  graph.output(flow);
  ASSERT_EQ(graph.steps().size(), 2);
  EXPECT_EQ(graph.steps()[0].nodes.size(), 33);
}

TEST_F(Described, TheRestRunsPointwise) {
  EXPECT_EQ(fused(graph.add(graph.multiply(conv(x), x), input(image.shape))), "conv+multiply add");
  EXPECT_EQ(fused(graph.add(graph.add(conv(x), x), x)), "conv+add add");
  EXPECT_EQ(fused(graph.add(conv(x), input({3, 1, 1, 1, 1}))), "conv add");
  EXPECT_EQ(fused(rectified(graph.conv_backward_data(x, w, {2, 8, 8, 8}))), "conv_backward_data relu");
}

TEST_F(Described, ATensorThatOthersNeedIsNotFusedAway) {
  const TensorId shared = conv(x);
  EXPECT_EQ(fused(graph.add(conv(rectified(shared)), shared)), "conv relu conv+add");
  const TensorId last = rectified(shared);
  EXPECT_EQ(fused(last), "conv+relu");
  graph.output(shared);
  EXPECT_EQ(fused(last), "conv relu");
}

TEST_F(Described, WorkOnConstantsIsLeftOutOfEachRun) {
  const TensorId scaled = rectified(graph.multiply(w, input({8, 1, 1, 1})));
  EXPECT_EQ(fused(graph.conv(x, scaled)), "conv");
  EXPECT_EQ(fused(graph.add(graph.multiply(w, w), input({8, 8, 3, 3}, false))), "add");
  EXPECT_EQ(fused(scaled), "relu");  // An output is written by each run.
}

}  // namespace
}  // namespace strop::test
