// Declares a set of two tiles, ranks them by the output's size with a heuristic of its own, runs two GEMMs with that,
// and prints the registry as JSON.
#include <algorithm>
#include <iostream>
#include <map>

#include "arrays.hpp"

namespace {

strop::Gemm square(std::int64_t side) {
  return {.a = strop::row_major(strop::f32, {side, side}), .b = strop::row_major(strop::f32, {side, side})};
}

double tile_size(const strop::Config& config) {
  double size = 1;
  for (const auto& [name, value] : config.entries()) {
    if (const auto* number = std::get_if<std::int64_t>(&value)) size *= std::max<double>(*number, 1);
  }
  return size;
}

/// A program that knows its device would write these out. This one takes the smallest and the largest tile that one of
/// the device's families offers for both problems.
strop::KernelSet two_tiles(const strop::Device& device, const strop::Gemm& small, const strop::Gemm& large) {
  const strop::PlanOptions native{.engines = strop::Engines::native};
  const std::vector<strop::Ranked> for_large = device.explain(large, native).ranking;
  std::map<std::string, std::map<double, strop::Config>> tiles;
  for (const strop::Ranked& offer : device.explain(small, native).ranking) {
    const strop::Candidate& candidate = offer.candidate;
    const auto same = [&](const strop::Ranked& other) { return other.candidate.name() == candidate.name(); };
    if (std::ranges::any_of(for_large, same)) tiles[candidate.family][tile_size(candidate.config)] = candidate.config;
  }
  const strop::Signature signature{.operation = "gemm", .dtype = strop::f32};
  for (const auto& [family, by_size] : tiles) {
    if (by_size.size() < 2) continue;
    return {{signature, family, by_size.begin()->second}, {signature, family, by_size.rbegin()->second}};
  }
  throw strop::Error(strop::ErrorCode::unsupported, "no family has two tiles");
}

/// The lowest cost wins: the large tile for a large output, else the small one.
double by_output_size(const strop::Problem& problem, const strop::Candidate& candidate) {
  const bool large = strop::element_count(problem.tensor("d")) > 256 * 256;
  return large ? -tile_size(candidate.config) : tile_size(candidate.config);
}

/// Multiplies ones by twos, and says whether the tile and the values are the expected ones.
bool run(const strop::Device& device, const strop::Gemm& gemm, const strop::KernelSet& set, std::size_t expected) {
  const strop::Plan plan =
      device.plan(gemm, {.select = strop::Select::heuristic, .kernel_set = set, .heuristic = by_output_size});
  std::cerr << "side " << gemm.a.shape[0] << ": " << plan.candidate().name() << '\n';
  const strop::Buffer a = filled(device, gemm.a, 1);
  const strop::Buffer b = filled(device, gemm.b, 2);
  const strop::Buffer d = filled(device, gemm.output(), 0);
  const strop::Buffer workspace = device.allocate(plan.workspace_bytes());
  plan.run({.a = a.data(), .b = b.data(), .d = d.data()}, workspace.data());
  return plan.candidate().config == set.kernels()[expected].config &&
         std::ranges::all_of(download(d), [&](float value) { return value == 2.F * gemm.a.shape[1]; });
}

}  // namespace

int main() try {
  const strop::Context context;
  const strop::Device device = context.default_device();
  const strop::Gemm small = square(128);
  const strop::Gemm large = square(384);
  const strop::KernelSet set = two_tiles(device, small, large);
  const bool right = run(device, small, set, 0) && run(device, large, set, 1);
  std::cerr << (right ? "the results are right\n" : "a result is wrong\n");
  std::cout << context.registry().filtered({.kernel_set = set}).to_json() << '\n';
  return right ? 0 : 1;
} catch (const strop::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
