#pragma once

#include <atomic>

#include "runtime/family.hpp"

namespace strop::detail {

/// What the plans for one request share.
struct Choice {
  Choice(const Problem& problem, Candidate candidate, Source source, std::shared_ptr<const Kernel> kernel);

  /// For a caller that has checked the addresses.
  void run(const strop_arguments& arguments) const {
    if (runs) runs->fetch_add(1, std::memory_order_relaxed);
    kernel->run(arguments);
  }

  Candidate candidate;
  Source source;
  std::shared_ptr<const Kernel> kernel;
  std::vector<Footprint> footprints;                ///< Of the operands, for checking each run's pointers.
  std::shared_ptr<std::atomic<std::int64_t>> runs;  ///< Null unless recording.
  std::shared_ptr<const std::string> binary;        ///< Kept where it came from a file, since no cache may have it.
};

}  // namespace strop::detail
