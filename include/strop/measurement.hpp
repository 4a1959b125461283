#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "strop/export.hpp"

namespace strop {

enum class Outcome { ok, wrong_result, out_of_bounds, build_failed, run_failed };

STROP_API std::string_view name_of(Outcome outcome);

/// What checking and timing one candidate gave.
struct Measurement {
  std::string kernel{};  ///< The candidate's name.
  Outcome outcome = Outcome::ok;
  std::string reason{};  ///< Of a failure.
  double us = 0;         ///< The median.
  double spread = 0;     ///< The samples' interquartile range over their median.
  std::size_t workspace_bytes = 0;

  bool ok() const { return outcome == Outcome::ok; }
};

/// Bounds a search.
struct Budget {
  std::optional<double> seconds{};
  /// The most configs to try in each family, best estimates first. By default: those that could plausibly win.
  std::optional<std::size_t> evaluations{};
};

struct Progress {
  std::size_t done = 0;
  std::size_t total = 0;
};

struct Tuning {
  std::vector<Measurement> measurements{};  ///< The winner first and failures last, earlier searches' included.
  std::size_t evaluations = 0;              ///< How many of them this call made.
};

/// Host copies of operands by name, each the bytes of its tensor's footprint.
using HostData = std::map<std::string, std::vector<std::byte>, std::less<>>;

}  // namespace strop
