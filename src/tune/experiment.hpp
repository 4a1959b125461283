// What a search asks of a device, as plain values that can cross to another process.
#pragma once

#include <optional>

#include "problem/problem_data.hpp"

namespace strop::detail {

/// What a user's own kernel has in place of an operation's name. plugins/common/user_kernel.hpp reads its attributes.
inline constexpr std::string_view user_operation = "user";

/// An operation's problem, or that of a user's kernel, which has no schema and is taken as it is.
Problem problem_of(const Description& description);

/// A candidate to build.
struct Trial {
  std::string name{};
  std::string family{};
  std::string config{};
  std::vector<Attribute> attributes{};  ///< Join or replace the problem's, for this trial alone.
};

/// How one array of a user's kernel starts, and what it must hold afterwards.
struct Fixture {
  std::vector<std::byte> pattern{};  ///< Repeats to fill the array.
  std::vector<std::byte> answer{};   ///< Empty where the reference gives it.
  double atol = 0;
  double rtol = 0;
  bool checked = true;  ///< Else an output may end as anything.
};

struct Experiment {
  Description problem{};
  /// For an operation, the family that solves its `reference_problem`. For a user's kernel, the trusted config; or
  /// nothing, if every output has an answer.
  Trial reference{};
  std::vector<Fixture> fixtures{};  ///< One for each operand of a user's kernel, and none for an operation.

  bool is_users() const { return !fixtures.empty(); }
  Problem problem_for(const Trial& trial) const;
};

}  // namespace strop::detail
