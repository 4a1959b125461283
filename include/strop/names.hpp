// The names by which types and activations appear in files, keys and the plug-in ABI.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "strop/types.hpp"

namespace strop {
namespace detail {

inline constexpr auto dtype_names = [] {
  std::array<std::string_view, type_count> names;
  for (int index = 0; index < type_count; ++index) names[index] = type_table[index].name;
  return names;
}();
inline constexpr auto activation_names = std::to_array<std::string_view>(
    {"none", "relu", "relu6", "leaky_relu", "hardswish", "sigmoid", "silu", "gelu", "gelu_tanh"});

template <class Enum, std::size_t N>
constexpr std::string_view name_in(const std::array<std::string_view, N>& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < N ? names[index] : "unknown";
}

template <class Enum, std::size_t N>
constexpr std::optional<Enum> value_in(const std::array<std::string_view, N>& names, std::string_view name) {
  for (std::size_t index = 0; index < N; ++index) {
    if (names[index] == name) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

}  // namespace detail

constexpr std::string_view name_of(DType dtype) { return detail::name_in(detail::dtype_names, dtype); }
constexpr std::string_view name_of(Activation value) { return detail::name_in(detail::activation_names, value); }

constexpr std::optional<DType> parse_dtype(std::string_view name) {
  return detail::value_in<DType>(detail::dtype_names, name);
}
constexpr std::optional<Activation> parse_activation(std::string_view name) {
  return detail::value_in<Activation>(detail::activation_names, name);
}

}  // namespace strop
