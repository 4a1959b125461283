#pragma once

#include <stdexcept>
#include <string>

#include "strop/export.hpp"

namespace strop {

/// The values are those of `strop_status` in the plug-in ABI.
enum class ErrorCode {
  invalid_argument = 1,  ///< The input breaks a rule. Nothing was allocated or written.
  unsupported = 2,       ///< The input is valid, but no eligible kernel or device serves it.
  out_of_memory = 3,
  compile_failed = 4,
  device_failed = 5,
  io_failed = 6,
  internal = 7,
};

/// The one exception that Strop throws. Its message names the operation, the value and the rule.
class STROP_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace strop
