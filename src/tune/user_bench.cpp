#include "tune/user_bench.hpp"

#include <cmath>
#include <cstring>

#include "check/elements.hpp"
#include "problem/fail.hpp"

namespace strop::detail {
namespace {

/// A kernel that lacks a bounds check overruns by up to a tile of rows.
constexpr std::int64_t guard_bytes = 65'536;

/// The first element that is not close enough. `expected` holds no NaN.
std::optional<std::size_t> first_mismatch(DType dtype, std::span<const std::byte> actual,
                                          std::span<const std::byte> expected, const Fixture& fixture) {
  if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return std::nullopt;
  const std::size_t size = size_of(dtype);
  for (std::size_t index = 0; index < actual.size() / size; ++index) {
    const long double got = load_wide(dtype, actual, index);
    const long double wanted = load_wide(dtype, expected, index);
    const bool close =
        std::isfinite(wanted) && std::abs(got - wanted) <= fixture.atol + fixture.rtol * std::abs(wanted);
    if (got != wanted && !close) return index;
  }
  return std::nullopt;
}

std::string text_of(DType dtype, std::span<const std::byte> bytes, std::size_t index) {
  return fmt::format(fmt::runtime(is_real(dtype) ? "{:.9g}" : "{:.0f}"), load_wide(dtype, bytes, index));
}

}  // namespace

UserBench::UserBench(std::shared_ptr<const Processor> device, const Experiment& experiment, const Kernel* reference)
    : Workbench(std::move(device), problem_of(experiment.problem), guard_bytes), fixtures_(experiment.fixtures) {
  for (std::size_t index = 0; index < fixtures_.size(); ++index) operand(index).tile(fixtures_[index].pattern);
  keep_inputs();
  if (reference != nullptr) {
    if (const Measurement own = check(*reference); !own.ok()) fail(ErrorCode::device_failed, "it {}", own.reason);
  }
  for (std::size_t index = 0; index < fixtures_.size(); ++index) {
    const auto& [name, tensor, output] = problem().operands()[index];
    if (!output || !fixtures_[index].checked) continue;
    const auto& values = expected_[index] = fixtures_[index].answer.empty() ? read(index) : fixtures_[index].answer;
    for (std::size_t at = 0; at < values.size() / size_of(tensor.dtype); ++at) {
      if (std::isnan(load_value(tensor.dtype, values, at))) {
        fail(ErrorCode::device_failed, "{}[{}] is expected to be NaN, which nothing equals", name, at);
      }
    }
  }
}

void UserBench::reset_outputs() const {
  for (std::size_t index = 0; index < fixtures_.size(); ++index) {
    if (!problem().operands()[index].output) continue;
    operand(index).poison();
    operand(index).tile(fixtures_[index].pattern);
  }
}

Measurement UserBench::judge_outputs() const {
  for (std::size_t index = 0; index < fixtures_.size(); ++index) {
    const auto& [name, tensor, output] = problem().operands()[index];
    if (output && !operand(index).guards_intact()) {
      return {.outcome = Outcome::out_of_bounds, .reason = "writes outside " + name};
    }
  }
  for (const auto& [index, expected] : expected_) {
    const auto& [name, tensor, output] = problem().operands()[index];
    const std::vector<std::byte> actual = read(index);
    if (const std::optional<std::size_t> at = first_mismatch(tensor.dtype, actual, expected, fixtures_[index])) {
      return {.outcome = Outcome::wrong_result,
              .reason = fmt::format("{}[{}] is {}, but {} is expected", name, *at, text_of(tensor.dtype, actual, *at),
                                    text_of(tensor.dtype, expected, *at))};
    }
  }
  return {};
}

}  // namespace strop::detail
