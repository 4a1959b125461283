#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "strop/config.hpp"

namespace strop {

/// Whose kernel it is: a vendor library's, or anyone else's.
enum class Engine { native, vendor };

constexpr std::string_view name_of(Engine engine) { return engine == Engine::native ? "native" : "vendor"; }

/// The ways in which a kernel departs from Strop's numerics.
struct Traits {
  bool nondeterministic = false;    ///< Its bits can differ from run to run.
  bool narrow_accumulator = false;  ///< It keeps some partial sums in fewer than 32 bits.
  bool spreads_nonfinite = false;   ///< A NaN can reach nearby outputs of the same image that do not depend on it.
  bool unstable = false;            ///< It can reorder equal keys.
  bool drops_nan = false;           ///< Its activation can lose a NaN, or make one of an infinity.
};

/// What a family says of a config before building it.
struct Estimate {
  std::optional<double> us{};  ///< Absent where the family has no cost model.
  std::size_t workspace_bytes = 0;
  Traits traits{};
  bool tuned_only = false;     ///< Not worth a compilation of its own until a measurement says so.
  bool specialisable = false;  ///< The config also runs with `specialise=1`, which bakes the problem's sizes in.
  bool yields = false;         ///< A vendor's library is known to be faster, and an untuned call takes that instead.
};

inline Config specialised(Config config) {
  config.set("specialise", 1);
  return config;
}

inline bool is_specialised(const Config& config) { return config.contains(specialised({})); }

/// A family with a config.
struct Candidate {
  std::string family{};
  Config config{};
  Engine engine = Engine::native;
  int priority = 0;
  Estimate estimate{};

  /// `family:config`, as `PlanOptions::kernel` and `--kernel` take it.
  std::string name() const { return config.empty() ? family : family + ":" + config.to_string(); }
};

}  // namespace strop
