#pragma once

#include "runtime/family.hpp"

namespace strop::detail {

/// What the plans for one request share.
struct Choice {
  Choice(const Problem& problem, Candidate candidate, Source source, std::shared_ptr<const Kernel> kernel);

  Candidate candidate;
  Source source;
  std::shared_ptr<const Kernel> kernel;
  std::vector<Footprint> footprints;  ///< Of the operands, for checking each run's pointers.
};

}  // namespace strop::detail
