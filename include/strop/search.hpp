#pragma once

#include "strop/measurement.hpp"
#include "strop/space.hpp"

namespace strop {

struct SearchOptions {
  Strategy strategy = Strategy::automatic;
  Budget budget{};
  std::uint64_t seed = 0;
};

/// Measures one config. `us` may be any cost; the lowest wins.
using Objective = std::function<Measurement(const Config&)>;

/// Searches any space with the caller's own measurements, and stores nothing. A result's `kernel` is its config.
STROP_API Tuning search(const Space& space, const Objective& objective, const SearchOptions& options = {});

}  // namespace strop
