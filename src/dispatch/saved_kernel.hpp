// A plan's choice in a form that outlasts the process.
#pragma once

#include "strop/selection.hpp"

namespace strop::detail {

class Dispatcher;

struct SavedKernel {
  std::string name;     ///< The candidate's.
  std::string version;  ///< Its family's.
  std::shared_ptr<const std::string> binary;
};

SavedKernel save_kernel(Dispatcher& dispatcher, const Plan& plan);

/// Loads the saved binary, or compiles the same config if the family has changed since. Gives nothing, with a warning,
/// if the candidate is gone or is not eligible.
std::optional<Plan> restore_plan(Dispatcher& dispatcher, const Problem& problem, const PlanOptions& options,
                                 const SavedKernel& saved);

}  // namespace strop::detail
