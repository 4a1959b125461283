// What a problem holds, and how an operation builds one.
#pragma once

#include <algorithm>

#include "problem/schema.hpp"

namespace strop::detail {

inline constexpr std::size_t max_operands = 16;
inline constexpr std::size_t max_scalars = 16;

struct ProblemData {
  const Schema* schema = nullptr;
  std::vector<Operand> operands;
  std::vector<Attribute> attributes;
  std::vector<Scalar> scalars;
  std::size_t hash = 0;

  const Attribute* attribute(std::string_view name) const {
    const auto found = std::ranges::find(attributes, name, &Attribute::name);
    return found == attributes.end() ? nullptr : &*found;
  }
};

/// Collects validated parts into a problem. Its errors start with the operation's name.
class ProblemBuilder {
 public:
  explicit ProblemBuilder(const Schema& schema);

  void input(std::string_view name, Tensor tensor);
  void output(std::string_view name, Tensor tensor);
  void attribute(std::string_view name, Dims values);
  void flag(std::string_view name, bool set);
  void scalar(std::string_view name, double value);

  /// Adds an epilogue's scale or bias, if present.
  void channel_vector(std::string_view name, const EpilogueOperand& operand, std::int64_t channels, DType usual);
  void activation(const Epilogue& epilogue);
  /// Lets the first two inputs be rounded to TF32, if both are f32 and NVIDIA_TF32_OVERRIDE does not forbid it.
  void tf32(bool allowed);

  Problem finish();

 private:
  std::shared_ptr<ProblemData> data_;
};

/// Hashes `data` and makes it a problem.
Problem seal(std::shared_ptr<ProblemData> data);

}  // namespace strop::detail
