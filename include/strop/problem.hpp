#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "strop/tensor.hpp"

namespace strop {

/// A tensor in its role. Its strides are explicit, and 0 for every dimension of size 1.
struct Operand {
  std::string name{};
  Tensor tensor{};
  bool output = false;

  bool operator==(const Operand&) const = default;
};

/// A setting that is part of a problem's key: integers or a word.
struct Attribute {
  std::string name{};
  Dims values{};
  std::string text{};

  bool operator==(const Attribute&) const = default;
};

/// A run-time value, such as alpha. It is no part of a problem's key.
struct Scalar {
  std::string_view name{};
  double value = 0;
};

namespace detail {

struct ProblemData;
class Parts;

template <class Operation>
concept Typed = requires(const Operation& operation, Parts& parts) { operation.describe(parts); };

/// A reference to any of the typed structs, such as `Conv`.
class Front {
 public:
  template <Typed Operation>
  explicit Front(const Operation& operation)
      : self_(&operation),
        describe_([](const void* self, Parts& parts) { static_cast<const Operation*>(self)->describe(parts); }) {}

  void describe(Parts& parts) const { describe_(self_, parts); }

 private:
  const void* self_;
  void (*describe_)(const void*, Parts&);
};

}  // namespace detail

/// What to compute, as a validated and immutable value. `Conv`, `Gemm` and their kin convert to it.
class STROP_API Problem {
 public:
  explicit Problem(std::shared_ptr<const detail::ProblemData> data) : data_(std::move(data)) {}

  std::string_view operation() const;
  std::span<const Operand> operands() const;
  std::span<const Attribute> attributes() const;
  std::span<const Scalar> scalars() const;

  /// The operand of this name, or null.
  const Operand* find(std::string_view name) const;
  /// The operand of this name; throws if there is none.
  const Tensor& tensor(std::string_view name) const;

  /// Equal for two problems exactly when one plan serves both.
  std::string key() const;
  double flops() const;
  /// What must cross the memory bus if every element that counts is read or written once.
  double least_bytes() const;

  /// Compares keys.
  bool operator==(const Problem& other) const;

  const detail::ProblemData& data() const { return *data_; }

 private:
  std::shared_ptr<const detail::ProblemData> data_;
};

}  // namespace strop
