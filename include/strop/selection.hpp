#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "strop/kernel_set.hpp"
#include "strop/measurement.hpp"
#include "strop/plan.hpp"

namespace strop {

enum class Select {
  automatic,  ///< The database's winner, else the heuristic's.
  heuristic,  ///< The lowest estimate, or the lowest cost by the caller's function.
  priority,   ///< The highest priority, and within it the heuristic's choice.
  tune,       ///< The database's winner, after a search if none has been finished.
};

enum class Engines { all, native, vendor };

/// A candidate's cost for a problem. The lowest wins; infinity leaves the candidate out.
using Heuristic = std::function<double(const Problem&, const Candidate&)>;

struct PlanOptions {
  Select select = Select::automatic;
  std::string kernel{};  ///< A candidate's exact name, or a family's to select within it.
  Engines engines = Engines::all;
  std::optional<KernelSet> kernel_set{};  ///< Selects among these alone.
  Heuristic heuristic{};                  ///< Replaces the families' estimates.
  std::size_t workspace_limit = std::numeric_limits<std::size_t>::max();
  bool allow_nondeterministic = false;
  bool allow_narrow_accumulator = false;
  bool allow_unstable = false;
  bool allow_dropped_nan = false;
  bool strict_nonfinite = true;  ///< Leaves out kernels that can spread a NaN. No native kernel does.
  Budget budget{};
  /// Called on the searching thread after each trial, and with the same `done` a few times a second in between. What it
  /// throws ends the search.
  std::function<void(const Progress&)> progress{};
  Stream stream = nullptr;  ///< While this stream is being captured, nothing is tuned.
  Strategy strategy = Strategy::automatic;
  std::uint64_t seed = 0;
};

struct Ranked {
  Candidate candidate{};
  std::optional<double> measured_us{};
};

struct Refusal {
  std::string name{};  ///< Of a family or a candidate.
  std::string reason{};
};

/// Why a problem gets the kernel that it does.
struct Explanation {
  std::vector<Ranked> ranking{};  ///< The choice first. Empty if nothing is eligible.
  Source source = Source::heuristic;
  std::vector<Refusal> refusals{};
  std::vector<std::string> notes{};
};

}  // namespace strop
