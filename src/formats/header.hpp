// A tuned config as a header, for building the kernel without Strop.
#pragma once

#include <span>

#include "strop/config.hpp"
#include "strop/target.hpp"

namespace strop::formats {

struct Winner {
  std::string type;  ///< Empty for a kernel without types.
  Config config;
  double us;
};

/// Defines each parameter as the tuner did. Among several types, `STROP_TYPE_<type>` picks one; by default the first.
std::string format_header(const std::string& kernel, const Target& target, std::span<const Winner> winners);

/// Whether `format_header` wrote this.
bool is_tuned_header(std::string_view text);

}  // namespace strop::formats
