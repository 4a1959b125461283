#pragma once

#include "strop/epilogue.hpp"
#include "strop/names.hpp"
#include "strop/problem.hpp"

namespace strop::detail {

/// What a typed struct tells its fields to, under the names of its schema. Those are string literals.
class Parts {
 public:
  virtual ~Parts() = default;

  virtual void operation(std::string_view name) = 0;
  virtual void tensor(std::string_view name, const Tensor& given) = 0;
  virtual void usual(std::string_view name) = 0;
  virtual void attribute(std::string_view name, std::span<const std::int64_t> values, std::string_view text) = 0;
  virtual void scalar(std::string_view name, float value) = 0;

  // These leave out what is absent.

  void optional(std::string_view name, const std::optional<Tensor>& given) {
    if (given) tensor(name, *given);
  }

  void optional(std::string_view name, const EpilogueOperand& given) {
    if (given.tensor()) return tensor(name, *given.tensor());
    if (given) usual(name);
  }

  void integers(std::string_view name, std::span<const std::int64_t> values) {
    if (!values.empty()) attribute(name, values, {});
  }

  void integer(std::string_view name, std::int64_t value, std::int64_t fallback) {
    if (value != fallback) integers(name, {&value, 1});
  }

  void flag(std::string_view name, bool set) { integer(name, set ? 1 : 0, 0); }

  void activation(Activation function, float slope) {
    if (function != Activation::none) attribute("activation", {}, name_of(function));
    if (function == leaky_relu) scalar("slope", slope);
  }
};

}  // namespace strop::detail
