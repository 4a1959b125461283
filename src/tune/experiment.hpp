// What a search asks of a device, as plain values that can cross to another process.
#pragma once

#include <optional>

#include "problem/operation.hpp"

namespace strop::detail {

/// A problem without its operation's code.
struct PlainProblem {
  std::string operation{};
  std::vector<Operand> operands{};
  std::vector<Attribute> attributes{};
  std::vector<std::pair<std::string, double>> scalars{};
  double least_bytes = 0;
  Contents contents{};

  static PlainProblem of(const Problem& problem);
  Problem problem() const;
};

/// A candidate to build.
struct Trial {
  std::string name{};
  std::string family{};
  std::string config{};
  std::vector<Attribute> attributes{};  ///< Join the problem's for this trial alone.
};

/// How one array of a user's kernel starts, and what it must hold afterwards.
struct Fixture {
  std::vector<std::byte> pattern{};  ///< Repeats to fill the array.
  std::vector<std::byte> answer{};   ///< Empty where the reference gives it.
  double atol = 0;
  double rtol = 0;
};

struct Experiment {
  PlainProblem problem{};
  /// For an operation, the family that solves its `reference_problem`. For a user's kernel, the trusted config; or
  /// nothing, if every output has an answer.
  Trial reference{};
  std::vector<Fixture> fixtures{};  ///< One for each operand of a user's kernel, and none for an operation.

  bool is_users() const { return !fixtures.empty(); }
  Problem problem_of(const Trial& trial) const;
};

}  // namespace strop::detail
