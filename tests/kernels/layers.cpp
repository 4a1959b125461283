#include "kernels/layers.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

#include "formats/workload.hpp"
#include "kernels/shapes.hpp"
#include "operations/list.hpp"
#include "strop/plugin/element.hpp"
#include "strop/plugin/integers.hpp"

namespace strop::test {

Tensor any_view(Dice& dice, DType usual, const Dims& shape) {
  Dims order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const auto last = std::ssize(order) - 1;
  if (last > 0 && dice.one_in(2)) std::swap(order[0], order[dice.between(0, last)]);
  Tensor tensor{dice.one_in(4) ? dice.pick({f32, f16, bf16}) : usual, shape, shape};
  for (std::int64_t stride = 1; const std::int64_t dim : order) {
    if (dice.one_in(8)) stride *= 2;
    tensor.strides[dim] = dice.one_in(10) ? -stride : stride;
    stride *= std::max<std::int64_t>(shape[dim], 1);
  }
  return dice.one_in(6) ? misaligned(tensor) : tensor;
}

void expect_row(const std::string& words, const Problem& problem) {
  EXPECT_TRUE(formats::identical(formats::parse_workload(words, "row").row(0).problem, problem)) << words;
  EXPECT_FALSE(formats::row_of(problem).exact) << words;
}

void Layers::match_reference(std::vector<Problem> problems, Problem (*random)(Dice&)) {
  Dice dice(4);
  const int rounds = GetParam() == "cpu" ? (low_effort() ? 60 : 400) : low_effort() ? 6 : 50;
  for (int round = 0; round < rounds; ++round) problems.push_back(random(dice));
  for (const Problem& problem : problems) EXPECT_EQ(detail::problem_of_key(problem.key()).key(), problem.key());
  for (const std::vector<Plan>& plans : sample(problems, 2)) {
    for (const Plan& plan : plans) EXPECT_EQ(subject().verify(plan).reason, "") << describe(plan);
  }
}

void Layers::expect_caught(const Problem& problem, const Problem& other) {
  const Plan impostor(problem, subject().plan(other, {.workspace_limit = 0}).shared_choice());
  EXPECT_EQ(subject().verify(impostor).outcome, Outcome::wrong_result)
      << other.key() << " passes for " << problem.key();
}

void Layers::expect_values(const Problem& problem, const Values& inputs, const std::vector<float>& y, double tolerance,
                           const std::string& output) {
  HostData given{{output, {}}};
  for (const auto& [name, values] : inputs) {
    const Tensor& tensor = problem.tensor(name);
    std::vector<std::byte>& bytes = given[name] = std::vector<std::byte>(footprint(tensor).bytes());
    for (std::int64_t at = 0; at < std::ssize(bytes) / size_of(tensor.dtype); ++at) {
      is_real(tensor.dtype) ? plugin::store_element(tensor.dtype, bytes.data(), at, values.at(at))
                            : plugin::store_integer(tensor.dtype, bytes.data(), at, std::llround(values.at(at)));
    }
  }
  const DType dtype = problem.tensor(output).dtype;
  const auto plans = sample({problem}, 4);
  for (const Plan& plan : plans[0]) {
    HostData data = given;
    EXPECT_EQ(subject().verify(plan, &data).reason, "") << describe(plan);
    ASSERT_EQ(data[output].size(), y.size() * size_of(dtype));
    const std::byte* const result = data[output].data();
    for (std::int64_t at = 0; at < std::ssize(y); ++at) {
      std::int64_t index = 0;
      if (dtype == DType::i64) std::memcpy(&index, result + at * sizeof index, sizeof index);
      const float actual = dtype == DType::i64 ? static_cast<float>(index) : plugin::load_element(dtype, result, at);
      const bool close =
          std::isfinite(y[at]) && std::abs(actual - y[at]) <= tolerance * std::max(1.0F, std::abs(y[at]));
      if (close || actual == y[at] || (std::isnan(actual) && std::isnan(y[at]))) continue;
      ADD_FAILURE() << describe(plan) << ": " << output << "[" << at << "] is " << actual << ", not " << y[at];
      break;
    }
  }
}

}  // namespace strop::test
