// Profiles a 3-channel convolution with bias and ReLU over all its candidates, then runs the fastest.
#include <cmath>
#include <cstdio>
#include <limits>

#include "arrays.hpp"

int main() try {
  using strop::f32;

  const strop::Device device = strop::Context().default_device();
  const strop::Conv conv{.x = strop::nhwc(f32, {1, 3, 32, 32}),
                         .w = strop::nhwc(f32, {32, 3, 3, 3}),
                         .padding = {1},
                         .epilogue = {.bias = true, .activation = strop::relu}};

  // Each candidate is checked against the reference before it is timed. The fastest comes first.
  const strop::Tuning tuning = device.tune(conv, {.budget = {.evaluations = std::numeric_limits<std::size_t>::max()},
                                                  .strategy = strop::Strategy::exhaustive});
  std::printf("%10s %10s  kernel\n", "us", "workspace");
  for (const strop::Measurement& each : tuning.measurements) {
    std::printf("%10.2f %10zu  %s %s\n", each.us, each.workspace_bytes, each.kernel.c_str(), each.reason.c_str());
  }

  const strop::Plan plan = device.plan(conv);  // The winner, from the database.
  const strop::Buffer x = filled(device, conv.x, 1);
  const strop::Buffer w = filled(device, conv.w, 1);
  const strop::Buffer bias = filled(device, plan.problem().tensor("bias"), -20);
  const strop::Buffer y = filled(device, conv.output(), -1);
  const strop::Buffer workspace = device.allocate(plan.workspace_bytes());
  plan.run({.x = x.data(), .w = w.data(), .bias = bias.data(), .y = y.data()}, workspace.data());

  // Inside, 27 ones less 20 give 7. In the corner the padding leaves 12, and ReLU gives 0.
  const std::vector<float> result = download(y);
  const bool right = std::abs(result[(16 * 32 + 16) * 32] - 7) < 1e-3 && result[0] == 0;
  std::puts(right ? "the result is right" : "the result is wrong");
  return right && plan.candidate().name() == tuning.measurements.at(0).kernel ? 0 : 1;
} catch (const strop::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
