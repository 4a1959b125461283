#include "problem/description.hpp"

#include <algorithm>

#include "problem/fail.hpp"
#include "problem/parts.hpp"

namespace strop::detail {
namespace {

struct Collector final : Parts {
  Description all;

  void operation(std::string_view name) override { all.operation = name; }
  void tensor(std::string_view name, const Tensor& given) override {
    all.operands.push_back({std::string(name), given});
  }
  void usual(std::string_view name) override { all.usual.emplace_back(name); }
  void scalar(std::string_view name, float value) override { all.scalars.emplace_back(name, value); }
  void attribute(std::string_view name, std::span<const std::int64_t> values, std::string_view text) override {
    all.attributes.push_back({std::string(name), {values.begin(), values.end()}, std::string(text)});
  }
};

}  // namespace

Description Description::of(const Front& front) {
  Collector collector;
  collector.all.operands.reserve(6);
  collector.all.attributes.reserve(6);
  front.describe(collector);
  return std::move(collector.all);
}

bool Description::has(std::string_view name) const {
  return std::ranges::count(operands, name, &Operand::name) != 0 || std::ranges::count(usual, name) != 0;
}

Description Description::of(const Problem& problem) {
  Description description{std::string(problem.operation()),
                          {problem.operands().begin(), problem.operands().end()},
                          {problem.attributes().begin(), problem.attributes().end()}};
  for (const auto& [name, value] : problem.scalars()) description.scalars.emplace_back(name, value);
  return description;
}

const Tensor& Description::tensor(std::string_view name) const {
  const auto found = std::ranges::find(operands, name, &Operand::name);
  if (found == operands.end()) reject("{}: operands.{} is missing", operation, name);
  return found->tensor;
}

std::optional<Tensor> Description::optional(std::string_view name) const {
  if (std::ranges::count(operands, name, &Operand::name) == 0) return std::nullopt;
  return tensor(name);
}

Dims Description::integers(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  if (found == attributes.end()) return {};
  if (!found->text.empty()) reject("{}: {} is '{:.100}', but must be in integers", operation, name, found->text);
  return found->values;
}

std::int64_t Description::integer(std::string_view name, std::int64_t fallback) const {
  const Dims values = integers(name);
  if (values.size() > 1) reject("{}: {} has {} values, but must have one", operation, name, values.size());
  return values.empty() ? fallback : values.front();
}

std::string_view Description::word(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  if (found == attributes.end()) return {};
  if (!found->values.empty()) reject("{}: {} is {}, but must be text", operation, name, found->values);
  return found->text;
}

std::optional<float> Description::scalar(std::string_view name) const {
  for (const auto& [its_name, value] : scalars) {
    if (its_name == name) return static_cast<float>(value);
  }
  return std::nullopt;
}

}  // namespace strop::detail
