#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "strop/export.hpp"

namespace strop {

enum class Outcome { ok, wrong_result, out_of_bounds, build_failed, run_failed, crashed, timed_out };

STROP_API std::string_view name_of(Outcome outcome);
STROP_API std::optional<Outcome> parse_outcome(std::string_view name);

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

/// How a search picks the configs to measure.
enum class Strategy {
  automatic,  ///< `bayesian` where the space exceeds the budget, else `exhaustive`.
  exhaustive,
  random,
  dual_annealing,
  genetic,
  bayesian,
};

STROP_API std::string_view name_of(Strategy strategy);
STROP_API std::optional<Strategy> parse_strategy(std::string_view name);

/// Bounds a search.
struct Budget {
  std::optional<double> seconds{};
  /// The most distinct configs to try in each family, failures and stored results included. By default, those that
  /// its estimates give a chance; without estimates 200, or all if there are `seconds` or the search is exhaustive.
  std::optional<std::size_t> evaluations{};
};

struct Progress {
  std::size_t done = 0;
  std::size_t total = 0;
  Measurement latest{};
};

struct Tuning {
  std::vector<Measurement> measurements{};  ///< The winner first and failures last, earlier searches' included.
  std::size_t evaluations = 0;              ///< How many of them this call made.
};

/// Host copies of operands by name, each the bytes of its tensor's footprint.
using HostData = std::map<std::string, std::vector<std::byte>, std::less<>>;

}  // namespace strop
