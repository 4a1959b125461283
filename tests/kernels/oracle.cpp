#include "kernels/oracle.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "formats/npy.hpp"
#include "kernels/stage.hpp"

namespace strop::test {
namespace {

const Attribute& attribute(const Problem& problem, std::string_view name) {
  static const Attribute absent;
  const auto found = std::ranges::find(problem.attributes(), name, &Attribute::name);
  return found == problem.attributes().end() ? absent : *found;
}

/// The same sums over packed f32 tensors.
Problem packed(const Problem& problem, bool activated) {
  const auto tensor = [&](std::string_view name) { return row_major(f32, problem.tensor(name).shape); };
  const auto values = [&](std::string_view name) { return attribute(problem, name).values; };
  const Epilogue epilogue{
      .scale = problem.find("scale") != nullptr,
      .bias = problem.find("bias") != nullptr,
      .residual = problem.find("residual") != nullptr,
      .activation = parse_activation(activated ? attribute(problem, "activation").text : "").value_or(Activation::none),
      .residual_after_activation = !values("residual_after_activation").empty()};
  if (problem.operation() == "gemm") {
    return Gemm{.a = tensor("a"), .b = tensor("b"), .beta = problem.find("c") != nullptr ? 1 : 0, .epilogue = epilogue};
  }
  const auto gradient = [&]<class Gradient>(const Gradient& /*kind*/, std::string_view input, std::string_view output) {
    return Gradient{tensor("dy"),      tensor(input),           tensor(output),     values("stride"),
                    values("padding"), values("padding_after"), values("dilation"), values("groups")[0]};
  };
  if (problem.operation() == "conv_backward_data") return gradient(ConvBackwardData{}, "w", "dx");
  if (problem.operation() == "conv_backward_weight") return gradient(ConvBackwardWeight{}, "x", "dw");
  if (problem.operation() == "conv_transpose") {
    return ConvTranspose{tensor("x"),
                         tensor("w"),
                         tensor("y"),
                         values("stride"),
                         values("padding"),
                         values("padding_after"),
                         values("output_padding"),
                         values("dilation"),
                         values("groups")[0],
                         epilogue};
  }
  return Conv{tensor("x"),        tensor("w"),         tensor("y"),
              values("stride"),   values("padding"),   values("padding_after"),
              values("dilation"), values("groups")[0], epilogue};
}

/// The result or, with `absolute`, the sum of its terms' absolute values.
std::vector<float> evaluate(const Device& cpu, const Case& given, bool absolute) {
  const Problem problem = packed(given.problem, !absolute);
  HostData inputs;
  for (const auto& [name, bytes] : given.inputs) {
    std::vector<float> values = given.values(name);
    for (float& value : values) value = absolute ? std::abs(value) : value;
    inputs[name] = formats::scatter(problem.tensor(name), values);
  }
  std::vector<Scalar> scalars;
  for (const auto& list : {given.problem.scalars(), std::span(given.scalars)}) {
    for (const auto& [name, value] : list) {
      if (!absolute || name != "slope") scalars.push_back({name, absolute ? std::abs(value) : value});
    }
  }
  const Plan plan = cpu.plan(problem, {.kernel = "cpu_reference"});
  return formats::gather(problem.tensor(given.output().name), Stage(cpu, problem, inputs, 0).run(plan, scalars)).values;
}

/// The rule's figures, written here a second time so that a change to the library's own does not go unseen.
plugin::Tolerance stated_tolerance(const Problem& problem) {
  const float summation = attribute(problem, "tf32").values.empty() ? 0x1p-18F : 0x1p-9F;
  if (is_piecewise_linear(problem)) return {summation, 0};
  return {1.5F * summation, 0x1p-20F};
}

bool has_nonfinite(const Case& given) {
  return std::ranges::any_of(given.inputs, [&](const auto& input) {
    return !std::ranges::all_of(given.values(input.first), [](float value) { return std::isfinite(value); });
  });
}

Dims index_at(Dims shape, std::int64_t position) {
  for (std::size_t dim = shape.size(); dim-- > 0;) position /= std::exchange(shape[dim], position % shape[dim]);
  return shape;
}

}  // namespace

Oracle::Oracle(const Device& cpu, const Case& given, Integers integers)
    : output_(given.output().tensor),
      has_nonfinite_(has_nonfinite(given)),
      expected_(given.expected ? *given.expected : evaluate(cpu, given, false)),
      expected_bytes_(formats::scatter(output_, expected_)),
      gaps_(formats::scatter(output_, std::vector<float>(expected_.size()))),
      tolerance_(stated_tolerance(given.problem)) {
  if (integers == Integers::exact && given.data == Data::integers && is_piecewise_linear(given.problem)) {
    expected_ = formats::gather(output_, expected_bytes_).values;
  } else {
    magnitude_ = evaluate(cpu, given, true);
  }
}

std::string Oracle::fault(const std::vector<std::byte>& bytes, const Traits& traits) const {
  if (bytes == expected_bytes_) return {};
  const int size = size_of(output_.dtype);
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    const bool written = std::count(&bytes[at], &bytes[at] + size, Stage::poison) != size;
    const bool element = gaps_[at] != Stage::poison;
    if (written == element) continue;
    return fmt::format("{} offset {}",
                       element ? "leaves unwritten, or reads NaN from outside a tensor for," : "writes the gap at",
                       (footprint(output_).begin + static_cast<std::int64_t>(at)) / size);
  }

  const std::vector<float> actual = formats::gather(output_, bytes).values;
  std::vector<std::string> examples;
  std::int64_t wrong = 0;
  for (std::int64_t at = 0; at < std::ssize(actual); ++at) {
    // The sign of a zero depends on the order of the terms, so it does not count.
    if (actual[at] == expected_[at] || (traits.drops_nan && !std::isfinite(expected_[at]))) continue;
    if (std::isnan(actual[at]) && (std::isnan(expected_[at]) || (traits.spreads_nonfinite && has_nonfinite_))) continue;
    if (!magnitude_.empty() &&
        plugin::within_tolerance(output_.dtype, actual[at], expected_[at], magnitude_[at], tolerance_)) {
      continue;
    }
    if (++wrong <= 4) {
      examples.push_back(fmt::format("{} is {} and not {}", index_at(output_.shape, at), actual[at], expected_[at]));
    }
  }
  return wrong == 0 ? ""
                    : fmt::format("{} of {} elements are wrong: {}", wrong, actual.size(), fmt::join(examples, "; "));
}

}  // namespace strop::test
