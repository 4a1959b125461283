// The parts of the tile layer that a chain of two products needs, in a kernel of the test's own.
#include <gmock/gmock.h>

#include <numeric>

#include "support/dice.hpp"
#include "support/sandbox.hpp"

namespace strop::test {
namespace {

/// Its values are small integers, so that every sum is exact.
KernelSpec chained_products() {
  Dice dice(7);
  const auto lines = [&](int count) {
    std::vector<double> values(16 * count);
    for (double& value : values) value = static_cast<double>(dice.between(-3, 3));
    return values;
  };
  const std::vector<double> a = lines(64);
  const std::vector<double> b = lines(16);
  const std::vector<double> v = lines(32);
  const auto dot = [](const double* first, const double* second) {
    return std::inner_product(first, first + 16, second, 0.0);
  };
  std::vector<double> answer;
  for (int row = 0; row < 64; ++row) {
    std::array<double, 16> scores{};
    for (int j = 0; j < 16; ++j) scores[j] = dot(&a[16 * row], &b[16 * j]);
    const double largest = std::ranges::max(scores);
    for (double& score : scores) score -= largest;
    for (int j = 0; j < 32; ++j) answer.push_back(dot(scores.data(), &v[16 * j]));
  }
  const std::filesystem::path root = source_directory();
  return {.source = root / "tests/cuda/tile_layer.cu",
          .include_paths = {root / "include", root / "plugins", root / "plugins/cuda/device"},
          .compiler_options = {"-std=c++20"},
          .parameters = {{"block_size_x", {128}}},
          .problem_size = {"128"},
          .launches = {{.kernel_name = "chain", .shared_bytes = "1024"}},
          .arguments = {{.name = "out", .size = "2048", .output = true, .answer = answer},
                        {.name = "a", .type = "f16", .data = a},
                        {.name = "b", .type = "f16", .data = b},
                        {.name = "v", .type = "f16", .data = v}},
          .atol = 0,
          .rtol = 0};
}

TEST(TileLayer, CompilesOutsideAFamily) {
  EXPECT_EQ(Sandbox().context().architecture("sm_90").compile(chained_products()).family, "chain");
}

class TileLayerOn : public DeviceTest {};

TEST_P(TileLayerOn, ReducesRowsAndMultipliesFromRegisters) {
  if (device().target().architecture != "sm_90") GTEST_SKIP() << "needs sm_90";
  const Measurement result = device().tune(chained_products()).measurements.at(0);
  EXPECT_TRUE(result.ok()) << result.reason;
}

STROP_TEST_ON_CUDA(TileLayerOn);

}  // namespace
}  // namespace strop::test
