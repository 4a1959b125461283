// The tensors of a network as it is translated at one set of sizes. Their arithmetic adds nodes to a graph.
#pragma once

#include <deque>
#include <unordered_set>

#include "formats/onnx/folding.hpp"
#include "formats/onnx/network.hpp"
#include "graph/model/state.hpp"

namespace strop::formats::onnx {

class Builder;

struct ValueData {
  Known known;  ///< Its `numbers` only if `has_numbers`.
  bool has_numbers = false;
  const Weight* weight = nullptr;
  ValueData* repeated = nullptr;  ///< If it is an expansion.
  std::optional<TensorId> id{};   ///< A constant enters the graph only when a node reads it.
};

class Value {
 public:
  Value(Builder& builder, ValueData& data) : builder_(&builder), data_(&data) {}

  Builder& builder() const { return *builder_; }
  DType dtype() const { return data_->known.dtype; }
  const Dims& shape() const { return data_->known.shape; }
  std::int64_t rank() const { return std::ssize(shape()); }
  std::int64_t count() const { return element_count({f32, shape()}); }
  /// From the end if it is negative.
  std::int64_t axis(std::int64_t given) const;
  std::int64_t size(std::int64_t given) const { return shape()[axis(given)]; }

  /// Null unless it is small and depends on no input.
  const Known* known() const;
  /// Whether it is known, and all of it has this value.
  bool is_all(long double number) const;

  /// A scalar of its type, which is not rounded.
  Value like(long double number) const;
  Value reshaped(const Dims& wanted) const;
  Value expanded(const Dims& wanted) const;
  Value transposed(const Dims& order) const;
  Value sliced(std::int64_t along, std::int64_t begin, std::int64_t end, std::int64_t step = 1) const;
  Value as(DType to) const;

 private:
  friend class Builder;

  /// The least that broadcasts to it. A mask of padding so stays a row for each sequence.
  Value least() const;

  Builder* builder_;
  ValueData* data_;
};

using Values = std::vector<Value>;
using Attributes = std::vector<Attribute>;
using Scalars = std::vector<std::pair<std::string, double>>;

/// In a model that is converted to 16 bits, the large weights are narrow, and so is all that follows from them or from
/// the inputs. Small weights, and what is computed from integers such as positions and masks, stay in f32.
class Builder {
 public:
  Builder(const ModelOptions& options, const Network& network);

  /// The nodes that follow are named after this one.
  void begin(const Node& node) { name_ = node.name; }

  Value input(const std::string& name, const Tensor& tensor);
  Value weight(const Weight& weight);
  Value known(Known known) { return add({std::move(known), true}); }
  Value integers(const Dims& values);
  Value node(const char* op, const std::vector<std::optional<Value>>& operands, Attributes attributes = {},
             Scalars scalars = {});
  Value elementwise(const char* op, const Values& whole, Scalars scalars = {});

  std::optional<DType> narrow() const { return narrow_; }
  /// Gives all of them the narrow type if one has it.
  Values alike(Values values) const;

  void skip_input() { made_.inputs.emplace_back(); }
  void output(const ModelTensor& declared, const Value& value);
  detail::ModelGraph finish() && { return std::move(made_); }

 private:
  friend class Value;

  Value add(ValueData data) { return {*this, values_.emplace_back(std::move(data))}; }
  Value of_graph(TensorId id);
  TensorId id_of(const Value& value);
  std::string fresh_name();

  std::optional<DType> narrow_;
  detail::ModelGraph made_;
  std::deque<ValueData> values_;
  std::unordered_map<std::string, Value> nodes_;  ///< By what they compute, so that equal ones are made once.
  std::unordered_map<std::string, TensorId> constants_;
  std::unordered_set<TensorId> fixed_;  ///< The inputs and the outputs.
  std::unordered_set<std::string> names_;
  std::string name_;
};

/// The type that a weight has on the device.
DType converted_type(const detail::StoredArray& array, std::optional<DType> narrow);

inline Value applied(const char* op, const Values& operands) { return operands[0].builder().elementwise(op, operands); }
inline Value choose(const Value& condition, const Value& yes, const Value& no) {
  return applied("select", {condition, yes, no});
}
Value joined(const Values& pieces, std::int64_t axis);

inline Value operator+(const Value& a, const Value& b) { return applied("add", {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return applied("subtract", {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return applied("multiply", {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return applied("divide", {a, b}); }
inline Value operator<(const Value& a, const Value& b) { return applied("less", {a, b}); }
inline Value operator+(const Value& a, double b) { return b == 0 ? a : a + a.like(b); }
inline Value operator*(const Value& a, double b) { return b == 1 ? a : a * a.like(b); }
inline Value operator<(const Value& a, double b) { return a < a.like(b); }
inline Value operator>(const Value& a, double b) { return a.like(b) < a; }

}  // namespace strop::formats::onnx
