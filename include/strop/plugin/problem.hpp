// A problem as a plug-in sees it.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "strop/plugin.h"
#include "strop/plugin/element.hpp"
#include "strop/plugin/program_text.hpp"
#include "strop/tensor.hpp"

namespace strop::plugin {

using Arguments = strop_arguments;

/// A tensor, and where its address stands among a run's arguments.
struct Operand : Tensor {
  std::size_t slot = 0;

  void* address(const Arguments& arguments) const { return arguments.tensors[slot]; }
};

/// The product of the sizes from dimension `begin` up to, but without, `end`.
inline std::int64_t count_of(const Tensor& tensor, std::size_t begin = 0, std::size_t end = max_rank) {
  std::int64_t product = 1;
  for (std::size_t dim = begin; dim < std::min(end, tensor.shape.size()); ++dim) product *= tensor.shape[dim];
  return product;
}

/// A run-time value, or `fallback` in a problem that has none of its name.
struct Scalar {
  std::optional<std::size_t> slot{};
  float fallback = 0;

  float value(const Arguments& arguments) const {
    return slot ? static_cast<float>(arguments.scalars[*slot]) : fallback;
  }
};

/// A view that lasts for one call. What its functions return may be kept.
class Problem {
 public:
  explicit Problem(const strop_problem& raw) : raw_(&raw) {}

  const strop_problem& raw() const { return *raw_; }
  std::string_view operation() const { return raw_->operation; }

  std::optional<Operand> find(std::string_view name) const {
    for (std::size_t slot = 0; slot < raw_->tensor_count; ++slot) {
      const strop_tensor& tensor = *raw_->tensors[slot];
      if (tensor.name != name) continue;
      const std::optional<DType> dtype = parse_dtype(tensor.dtype);
      if (!dtype) throw Error(ErrorCode::unsupported, std::string("does not know the type ") + tensor.dtype);
      return Operand{
          {*dtype, Dims(tensor.shape, tensor.shape + tensor.rank), Dims(tensor.strides, tensor.strides + tensor.rank),
           tensor.alignment, (tensor.flags & STROP_TENSOR_CONSTANT) != 0},
          slot};
    }
    return std::nullopt;
  }

  Operand operand(std::string_view name) const {
    if (std::optional<Operand> found = find(name)) return *std::move(found);
    throw Error(ErrorCode::unsupported, "needs a tensor named " + std::string(name));
  }

  /// Empty if the attribute is absent.
  Dims integers(std::string_view name) const {
    const strop_attribute* found = attribute(name);
    return found != nullptr ? Dims(found->values, found->values + found->count) : Dims{};
  }

  std::int64_t integer(std::string_view name, std::int64_t fallback) const {
    const strop_attribute* found = attribute(name);
    return found != nullptr && found->count != 0 ? found->values[0] : fallback;
  }

  bool flag(std::string_view name) const { return attribute(name) != nullptr; }

  std::string text(std::string_view name, std::string_view fallback = {}) const {
    const strop_attribute* found = attribute(name);
    return std::string(found != nullptr ? found->text : fallback);
  }

  Activation activation(std::string_view attribute = "activation") const {
    const std::string name = text(attribute, "none");
    if (const std::optional<Activation> known = parse_activation(name)) return *known;
    throw Error(ErrorCode::unsupported, "does not know the activation " + name);
  }

  /// What follows the operation's formula, for a family that understands `program`. It may be empty.
  Program program() const { return flag("program") ? ProgramParser::parse(text("program")) : Program{}; }

  std::vector<Operand> program_operands() const {
    std::vector<Operand> operands;
    for (const std::string_view name : program_operand_names) {
      std::optional<Operand> found = find(name);
      if (!found) break;
      operands.push_back(*std::move(found));
    }
    return operands;
  }

  Scalar scalar(std::string_view name, float fallback) const {
    for (std::size_t slot = 0; slot < raw_->scalar_count; ++slot) {
      if (raw_->scalar_names[slot] == name) return {slot, fallback};
    }
    return {std::nullopt, fallback};
  }

  /// Bytes that are equal for equal problems, to key a cache with.
  std::string key() const {
    std::string bytes(operation());
    bytes.reserve(128 * (raw_->tensor_count + 1));
    const auto add = [&bytes](std::string_view name, std::span<const std::int64_t> values) {
      ((bytes.append(name) += '\0') += std::to_string(values.size())) += '\0';
      if (!values.empty()) bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    };
    for (const strop_tensor* tensor : std::span(raw_->tensors, raw_->tensor_count)) {
      add(tensor->name, {tensor->shape, tensor->rank});
      add(tensor->dtype, {tensor->strides, tensor->rank});
      add("", std::array<std::int64_t, 2>{tensor->alignment, tensor->flags});
    }
    for (const strop_attribute* attribute : std::span(raw_->attributes, raw_->attribute_count)) {
      add(attribute->name, {attribute->values, attribute->count});
      add(attribute->text, {});
    }
    return bytes;
  }

 private:
  const strop_attribute* attribute(std::string_view name) const {
    for (const strop_attribute* attribute : std::span(raw_->attributes, raw_->attribute_count)) {
      if (attribute->name == name) return attribute;
    }
    return nullptr;
  }

  const strop_problem* raw_;
};

}  // namespace strop::plugin
