#pragma once

#include "problem/layout.hpp"
#include "problem/problem_data.hpp"

namespace strop::detail {

/// Takes an operation from a description to a problem. Its errors start with the operation's name.
class ProblemBuilder {
 public:
  /// Checks what the schema alone can tell: the names, and each tensor by itself, whose strides become explicit.
  ProblemBuilder(const Schema& schema, Description& given);

  const Description& given() const { return given_; }
  const Schema& schema() const { return *data_->schema; }
  bool has_flag(std::string_view name) const { return data_->attribute(name) != nullptr; }
  Role role(std::string_view operand) const { return {data_->schema->name, operand}; }

  /// An output as it is given, which must have the shape of `usual`; or else that, which the description gains.
  Tensor output(std::string_view name, Tensor usual);

  /// The given value, or the schema's usual one.
  float value_of(std::string_view scalar) const;

  // These add to the problem.
  void add(std::string_view name, Tensor tensor);
  void attribute(std::string_view name, Dims values, std::string text = {});
  void flag(std::string_view name, bool set);
  /// Gives the word too. By default it is the first.
  std::string_view choice(std::string_view name, std::span<const std::string_view> words);
  void scalar(std::string_view name, float value);
  /// A value that is added before a root is taken.
  void epsilon(std::string_view name);
  /// Lets the first two inputs be rounded to TF32, if that is allowed and both are f32.
  void tf32();

  Problem finish() { return seal(std::move(data_)); }

 private:
  Description& given_;
  std::shared_ptr<ProblemData> data_ = std::make_shared<ProblemData>();
};

}  // namespace strop::detail
