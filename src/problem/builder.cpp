#include "problem/builder.hpp"

#include <cmath>
#include <cstdlib>

#include "problem/fail.hpp"

namespace strop::detail {
namespace {

template <class Part>
const Part& known_part(const Schema& schema, std::string_view list, std::span<const Part> parts,
                       std::string_view name) {
  if (const Part* found = find_named(parts, name)) return *found;
  std::vector<std::string_view> names(parts.size());
  std::ranges::transform(parts, names.begin(), &Part::name);
  reject("{}: {}.{:.100} is unknown{}{}", schema.name, list, name, names.empty() ? "" : "; there are ",
         fmt::join(names, ", "));
}

}  // namespace

ProblemBuilder::ProblemBuilder(const Schema& schema, Description& given) : given_(given) {
  data_->schema = &schema;
  data_->operands.reserve(6);
  data_->attributes.reserve(8);
  for (auto& [name, tensor, output] : given.operands) {
    const OperandSchema& operand = known_part(schema, "operands", schema.operands, name);
    const bool any_type = operand.any_type || (operand.may_be_quantised && is_byte_type(tensor.dtype));
    tensor = (any_type ? validated_of_any_type : validated)(role(name), std::move(tensor));
    output = operand.output;
  }
  for (const std::string& name : given.usual) known_part(schema, "operands", schema.operands, name);
  for (const Attribute& each : given.attributes) known_part(schema, "attributes", schema.attributes, each.name);
  for (const auto& [name, value] : given.scalars) known_part(schema, "scalars", schema.scalars, name);
}

Tensor ProblemBuilder::output(std::string_view name, Tensor usual) {
  if (std::optional<Tensor> tensor = given_.optional(name)) {
    if (tensor->shape == usual.shape) return *std::move(tensor);
    reject("{}: {} has shape {}, but the inputs give {}", given_.operation, name, tensor->shape, usual.shape);
  }
  given_.operands.push_back({std::string(name), validated_of_any_type(role(name), std::move(usual)), true});
  return given_.operands.back().tensor;
}

float ProblemBuilder::value_of(std::string_view scalar) const {
  return given_.scalar(scalar).value_or(find_named(data_->schema->scalars, scalar)->usual);
}

void ProblemBuilder::add(std::string_view name, Tensor tensor) {
  const bool output = data_->schema->operand(name)->output;
  if (output && tensor.constant) reject("{}: {} is an output, so it cannot be constant", given_.operation, name);
  if (output) require_distinct_elements(role(name), tensor);
  canonicalize(tensor);
  data_->operands.push_back({std::string(name), std::move(tensor), output});
}

void ProblemBuilder::attribute(std::string_view name, Dims values, std::string text) {
  data_->attributes.push_back({std::string(name), std::move(values), std::move(text)});
}

void ProblemBuilder::flag(std::string_view name, bool set) {
  if (set) attribute(name, {1});
}

std::string_view ProblemBuilder::choice(std::string_view name, std::span<const std::string_view> words) {
  const std::string_view given = given_.word(name);
  const auto word = given.empty() ? words.begin() : std::ranges::find(words, given);
  if (word == words.end())
    reject("{}: {} is '{:.100}', but must be one of {}", given_.operation, name, given, fmt::join(words, ", "));
  attribute(name, {}, std::string(*word));
  return *word;
}

void ProblemBuilder::scalar(std::string_view name, float value) { data_->scalars.push_back({name, value}); }

void ProblemBuilder::epsilon(std::string_view name) {
  const float value = value_of(name);
  if (value < 0 || !std::isfinite(value))
    reject("{}: {} is {}, but must be finite and not negative", given_.operation, name, value);
  scalar(name, value);
}

void ProblemBuilder::tf32() {
  if (!given_.flag("tf32") || data_->operands[0].tensor.dtype != f32 || data_->operands[1].tensor.dtype != f32) return;
  // As in cuBLAS and cuDNN. It changes the key, so what is tuned under it says nothing of TF32's kernels.
  const char* override = std::getenv("NVIDIA_TF32_OVERRIDE");
  flag("tf32", override == nullptr || std::string_view(override) != "0");
}

}  // namespace strop::detail
