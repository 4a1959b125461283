// A graph of one 1×1 convolution on all ones. The program links libstrop alone, which finds its back ends at run time.
#include <iostream>
#include <strop/strop.hpp>
#include <vector>

int main() try {
  constexpr int channels = 16;
  constexpr int pixels = 4 * 4;

  strop::Graph graph;
  const strop::TensorId x = graph.input("x", strop::nchw(strop::f32, {1, channels, 4, 4}));
  const strop::TensorId w = graph.input("w", strop::nchw(strop::f32, {channels, channels, 1, 1}));
  const strop::TensorId y = graph.output(graph.conv(x, w), {.name = "y"});

  const strop::Device device = strop::Context().default_device();
  const strop::GraphPlan plan = graph.build(device);
  std::cout << plan.explain();

  // The image and the weights have the same size, so one array of ones serves as both.
  std::vector<float> host(channels * pixels, 1);
  strop::Buffer ones = device.allocate(host.size() * sizeof(float));
  ones.upload(host.data(), ones.size());
  const strop::Buffer result = device.allocate(ones.size());
  const strop::Buffer workspace = device.allocate(plan.workspace_bytes());
  plan.execute({{x, ones.data()}, {w, ones.data()}, {y, result.data()}}, workspace.data());

  result.download(host.data(), result.size());
  const bool right = host == std::vector<float>(host.size(), channels);
  std::cout << (right ? "the result is right\n" : "the result is wrong\n");
  return right ? 0 : 1;
} catch (const strop::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
