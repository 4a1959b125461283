// A ResNet bottleneck block as a graph. Its ten nodes come to three kernel launches.
#include <cmath>
#include <deque>
#include <iostream>

#include "arrays.hpp"

int main() try {
  using strop::f32;
  using strop::TensorId;

  const strop::Device device = strop::Context().default_device();
  strop::Graph graph;
  std::deque<strop::Buffer> buffers;
  strop::Pointers pointers;
  const auto fill = [&](TensorId id, float value) {
    pointers[id] = buffers.emplace_back(filled(device, graph.tensor(id), value)).data();
    return id;
  };
  const auto constant = [&](const std::string& name, const strop::Dims& shape, float value) {
    return fill(graph.input(name, strop::constant(strop::nhwc(f32, shape))), value);
  };

  // The weights take the mean of a window, and the batch norm gives (mean - 1) / √(3 + 1) * 4 + 3 = 2 * mean + 1.
  const auto layer = [&](const std::string& n, TensorId x, std::int64_t filters, std::int64_t side) {
    const std::int64_t channels = graph.tensor(x).shape[1];
    const TensorId w = constant("w" + n, {filters, channels, side, side}, 1.F / (channels * side * side));
    const TensorId sum = graph.conv(x, w, {.name = "conv" + n, .padding = {side / 2}});
    return graph.batch_norm(sum, {.name = "norm" + n,
                                  .scale = constant("gamma" + n, {filters}, 4),
                                  .bias = constant("beta" + n, {filters}, 3),
                                  .mean = constant("mean" + n, {filters}, 1),
                                  .variance = constant("variance" + n, {filters}, 3),
                                  .epsilon = 1});
  };
  const TensorId x = fill(graph.input("x", strop::nhwc(f32, {1, 256, 14, 14})), 1);
  const TensorId narrow = graph.activation(layer("1", x, 64, 1), strop::relu, {.name = "relu1"});
  const TensorId mixed = graph.activation(layer("2", narrow, 64, 3), strop::relu, {.name = "relu2"});
  const TensorId sum = graph.add(layer("3", mixed, 256, 1), x, "shortcut");
  fill(graph.output(graph.activation(sum, strop::relu), {.name = "y"}), 0);

  // Preparing folds each batch norm into its convolution's scale and bias, once.
  const strop::GraphPlan plan = graph.build(device).prepare(pointers);
  std::cout << plan.explain();
  const strop::Buffer workspace = device.allocate(plan.workspace_bytes());
  plan.execute(pointers, workspace.data());

  // Inside, 1 becomes 3, 7, 15 and with the shortcut 16. In the corner the 3×3 window has four pixels of its nine.
  const std::vector<float> y = download(buffers.back());
  const bool right = std::abs(y[(7 * 14 + 7) * 256] - 16) < 1e-3 && std::abs(y[0] - (4 + 4 * 3 * 4 / 9.0)) < 1e-3;
  std::cout << (right ? "the result is right\n" : "the result is wrong\n");
  return right && plan.launches() == 3 ? 0 : 1;
} catch (const strop::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
