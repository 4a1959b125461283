// Tunes ResNet's first layer on the best device, runs it and checks the result. A second run finds the tuned kernel in
// the database.
#include <cstdint>
#include <iostream>
#include <strop/strop.hpp>
#include <vector>

namespace {

// The bits of some f16 values.
constexpr std::uint16_t one = 0x3c00;
constexpr std::uint16_t minus_hundred = 0xd640;
constexpr std::uint16_t forty_seven = 0x51e0;

strop::Buffer filled(const strop::Device& device, const strop::Tensor& tensor, std::uint16_t value) {
  const std::vector<std::uint16_t> host(strop::element_count(tensor), value);
  strop::Buffer buffer = device.allocate(strop::footprint(tensor).bytes());
  buffer.upload(host.data(), buffer.size());
  return buffer;
}

}  // namespace

int main() try {
  using strop::f16;
  using strop::relu;

  const strop::Context context;  // Loads the plug-ins and opens the database.
  const strop::Device device = context.default_device();
  const strop::Conv conv{.x = strop::nhwc(f16, {1, 3, 32, 32}),
                         .w = strop::nhwc(f16, {64, 3, 7, 7}),
                         .stride = {2, 2},
                         .padding = {3, 3},
                         .epilogue = {.bias = true, .activation = relu}};
  const strop::Plan plan = device.plan(conv, {.select = strop::Select::tune, .budget = {.evaluations = 2}});
  std::cout << plan.candidate().name() << " on " << device.id() << '\n';

  const strop::Buffer x = filled(device, conv.x, one);
  const strop::Buffer w = filled(device, conv.w, one);
  const strop::Buffer bias = filled(device, plan.problem().tensor("bias"), minus_hundred);
  const strop::Buffer y = filled(device, conv.output(), one);
  const strop::Buffer workspace = device.allocate(plan.workspace_bytes());
  plan.run({.x = x.data(), .w = w.data(), .bias = bias.data(), .y = y.data()}, workspace.data());

  // Inside, 7 × 7 × 3 ones less 100 give 47. In the corner the padding leaves 4 × 4 × 3, and ReLU gives 0.
  std::vector<std::uint16_t> result(strop::element_count(conv.output()));
  y.download(result.data(), y.size());
  const bool right = result[(8 * 16 + 8) * 64] == forty_seven && result[0] == 0;
  std::cout << (right ? "the result is right\n" : "the result is wrong\n");
  return right ? 0 : 1;
} catch (const strop::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
