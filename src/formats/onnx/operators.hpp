// What each of ONNX's operators comes to in a graph.
#pragma once

#include "formats/onnx/values.hpp"
#include "problem/fail.hpp"

namespace strop::formats::onnx {

/// A node with its inputs.
class Call {
 public:
  Call(Builder& builder, const Network& network, const Node& node, std::vector<std::optional<Value>> inputs)
      : builder_(builder), network_(network), node_(node), inputs_(std::move(inputs)) {}

  Builder& builder() const { return builder_; }
  std::int64_t opset() const { return network_.opset; }
  const Node& node() const { return node_; }
  bool wants(std::size_t output) const { return output < node_.outputs.size() && node_.outputs[output] != none; }

  Value operator[](std::size_t input) const;
  std::optional<Value> optional(std::size_t input) const {
    return input < inputs_.size() ? inputs_[input] : std::nullopt;
  }
  Values all() const;

  /// Attributes. Integers lie within 2^30 of zero.
  bool has(std::string_view name) const { return node_.attribute(name) != nullptr; }
  Dims integers(std::string_view name, Dims fallback = {}) const;
  std::int64_t integer(std::string_view name, std::int64_t fallback) const;
  double real(std::string_view name, double fallback) const;
  std::string text(std::string_view name, const char* fallback) const;
  std::optional<Value> tensor(std::string_view name) const;

  /// The values of an input that steers. Empty if it is left out.
  Numbers numbers(std::size_t input) const;
  /// Likewise as integers, held to within 2^40 of zero. Older opsets have them in an attribute.
  Dims list(std::size_t input, std::string_view attribute = {}) const;

 private:
  Builder& builder_;
  const Network& network_;
  const Node& node_;
  std::vector<std::optional<Value>> inputs_;
};

struct Operator {
  std::string_view name;
  std::size_t most_inputs;
  std::string_view attributes;  ///< All that it heeds, each followed by a space.
  std::function<Values(const Call&)> translate;
  unsigned steering = 0;      ///< A bit for each input whose values must be known.
  std::string_view domain{};  ///< Empty for ONNX's own.
};

using Operators = std::vector<Operator>;

void add_arithmetic(Operators& operators);
void add_shapes(Operators& operators);
void add_indexing(Operators& operators);
void add_products(Operators& operators);
void add_quantised(Operators& operators);
void add_norms(Operators& operators);
void add_resampling(Operators& operators);

/// Null if Strop lacks it.
const Operator* operator_of(const Node& node);

/// For what is valid in ONNX, but beyond Strop.
template <class... Parts>
[[noreturn]] void lack(fmt::format_string<Parts...> what, Parts&&... parts) {
  detail::fail(ErrorCode::unsupported, "Strop does not take {}", fmt::format(what, std::forward<Parts>(parts)...));
}

/// The product of some sizes.
std::int64_t volume(const Dims& shape, std::int64_t begin, std::int64_t end);
/// `begin`, `begin + 1`, and so on up to but without `end`.
Dims counting(std::int64_t begin, std::int64_t end);
/// A vector, as it broadcasts over the channels of `x`.
Value over_channels(const Value& vector, const Value& x);
Value reduced(const char* function, const Value& x, const Dims& axes, bool keep = true);

/// For a window that slides: the padding before each spatial dimension, and after it.
std::pair<Dims, Dims> padding_of(const Call& call, const Dims& taps);

}  // namespace strop::formats::onnx
