// What the rest of the core knows of an operation, and how an operation builds its problems.
#pragma once

#include <algorithm>

#include "strop/epilogue.hpp"
#include "strop/problem.hpp"

namespace strop::detail {

inline constexpr std::size_t max_operands = 16;
inline constexpr std::size_t max_scalars = 16;

struct Operation {
  std::string_view name;
  std::string_view weights;   ///< The operand that `Plan::prepare` takes.
  std::string_view in_place;  ///< The input that may be the output itself, if any.
  double (*flops)(const Problem&);
  double (*least_bytes)(const Problem&);
  int (*dimensions)(const Problem&);
  /// Sizes of 1 let a problem have several layouts at once.
  bool (*has_layout)(const Problem&, std::string_view layout);
};

/// What a problem's data must be, which a test of its kernels has to know.
struct Contents {
  /// Elements are only moved, so any bits will do, and each output is the reference's bit for bit. Otherwise there is
  /// one floating-point output.
  bool exact = false;
  std::vector<std::string> sorted{};  ///< The inputs that must be in order.
  bool descending = false;
};

struct ProblemData {
  const Operation* operation = nullptr;
  std::vector<Operand> operands;
  std::vector<Attribute> attributes;
  std::vector<Scalar> scalars;
  Contents contents{};
  std::size_t hash = 0;

  const Attribute* attribute(std::string_view name) const {
    const auto found = std::ranges::find(attributes, name, &Attribute::name);
    return found == attributes.end() ? nullptr : &*found;
  }
};

/// Collects validated parts into a problem. Its errors start with the operation's name.
class ProblemBuilder {
 public:
  explicit ProblemBuilder(const Operation& operation);

  void input(std::string_view name, Tensor tensor);
  void output(std::string_view name, Tensor tensor);
  void attribute(std::string_view name, Dims values);
  void flag(std::string_view name, bool set);
  void scalar(std::string_view name, double value);
  void contents(Contents contents) { data_->contents = std::move(contents); }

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

/// The bytes of every operand's distinct elements.
double operand_bytes(const Problem& problem);

}  // namespace strop::detail
