#pragma once

#include "strop/context.hpp"
#include "strop/database.hpp"

namespace strop::detail {

struct StoredWinner {
  std::string kernel{};            ///< Empty if there is none.
  std::optional<Source> source{};  ///< Absent where no plan could be consulted.
};

/// The kernel that a plan with the default options gets for this history's problem. For a device that is not here, and
/// for a user's own kernel, it is what the records alone suggest.
STROP_API StoredWinner winner_of(const Context& context, const History& history);

}  // namespace strop::detail
