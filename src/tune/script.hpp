// What a tuning script adds to a kernel's spec: arrays that lie in memory, and functions that speak for each config.
#pragma once

#include <map>

#include "strop/device.hpp"
#include "strop/kernel_spec.hpp"

namespace strop::detail {

/// A caller's part in a search, whose configs it knows by their places in the space. The strategy then takes the same
/// steps whatever the database holds, and a config that is stored there only costs no time.
struct Steering {
  /// The cost of a config whose result the caller has from elsewhere.
  std::function<std::optional<double>(std::size_t)> known{};
  /// Less is better, and infinity is a failure.
  std::function<double(std::size_t, const Measurement&)> cost{};
  bool is_time = true;  ///< The cost is, so that a config which is far slower than the best needs no careful timing.
};

struct Script {
  struct Array {
    std::span<const std::byte> data;
    std::span<const std::byte> answer;  ///< Without one, it must end as it does with the reference config.
    bool checked;
    std::optional<double> atol;
    std::optional<double> rtol;
  };

  /// One config, whose source defines its own macros. Its arrays fit any pointer.
  struct Variant {
    std::string source;
    std::vector<std::string> options;
    std::string kernel;
    Dims grid;
    Dims block;
    std::int64_t shared_bytes;
  };

  Space space;
  std::size_t reference;
  std::map<std::string, Array> arrays;  ///< By the names of the spec's arguments.
  std::function<Variant(std::size_t)> variant;
  Steering steering{};
};

/// The spec has one launch, and its `source` only names a folder and a language. Its `constants` must stand for all
/// that the variants depend on. The results are by place in the space.
STROP_API std::map<std::size_t, Measurement> tune_script(const Device& device, const KernelSpec& spec,
                                                         const Script& script, const PlanOptions& options);

/// Builds the reference config.
STROP_API Plan plan_script(const Device& device, const KernelSpec& spec, const Script& script);

}  // namespace strop::detail
