// A Spec as the C++ text that gives it to the compiler.
#pragma once

#include <fmt/format.h>

#include <boost/pfr/core.hpp>
#include <span>
#include <vector>

#include "strop/plugin/program.hpp"

namespace strop::gpu {

template <class Value>
std::string initialiser(const Value& value);

/// For a struct with a base, whose members cannot be found for it.
template <class... Members>
std::string braced(const Members&... members) {
  return fmt::format("{{{}}}", fmt::join(std::vector<std::string>{initialiser(members)...}, ", "));
}

template <class Value>
std::string initialiser(const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return fmt::format("Enumerator{{{}}}", static_cast<int>(value));
  } else if constexpr (std::is_integral_v<Value>) {
    return fmt::to_string(value);
  } else if constexpr (std::is_same_v<Value, plugin::Program>) {
    std::vector<std::string> steps;
    for (const plugin::Step& step : std::span(value.steps, value.size)) steps.push_back(initialiser(step));
    return fmt::format("{{{}, {{{}}}}}", value.size, fmt::join(steps, ", "));
  } else {
    return std::apply([](const auto&... members) { return braced(members...); }, boost::pfr::structure_tie(value));
  }
}

}  // namespace strop::gpu
