#include "problem/description.hpp"

#include <algorithm>

#include "problem/fail.hpp"
#include "strop/names.hpp"

namespace strop::detail {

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

std::int64_t Description::integer(std::string_view name, std::int64_t usual) const {
  const Dims values = integers(name);
  if (values.size() > 1) reject("{}: {} has {} values, but must have one", operation, name, values.size());
  return values.empty() ? usual : values.front();
}

std::optional<float> Description::scalar(std::string_view name) const {
  for (const auto& [its_name, value] : scalars) {
    if (its_name == name) return static_cast<float>(value);
  }
  return std::nullopt;
}

Epilogue Description::epilogue() const {
  const auto fused = [this](std::string_view name) {
    const std::optional<Tensor> found = optional(name);
    return found ? EpilogueOperand(*found) : EpilogueOperand();
  };
  const auto named = std::ranges::find(attributes, "activation", &Attribute::name);
  const std::optional<Activation> activation =
      named == attributes.end() ? Activation::none : parse_activation(named->text);
  if (!activation) {
    reject("{}: activation is '{:.100}', but must be one of {}", operation, named->text,
           fmt::join(activation_names, ", "));
  }
  return {fused("scale"),
          fused("bias"),
          fused("residual"),
          *activation,
          scalar("slope").value_or(Epilogue().slope),
          flag("residual_after_activation")};
}

}  // namespace strop::detail
