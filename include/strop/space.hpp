#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "strop/config.hpp"
#include "strop/problem.hpp"
#include "strop/target.hpp"

namespace strop {
namespace detail {
struct Grid;
}

struct Parameter {
  std::string name{};
  std::vector<Config::Value> values{};
  std::optional<Config::Value> default_value{};
};

/// What a legal config satisfies: an expression in Python's syntax, or a function. Both see the space's constants.
using Restriction = std::variant<std::string, std::function<bool(const Config&)>>;

/// The legal configs of some parameters. Immutable, and cheap to copy.
class STROP_API Space {
 public:
  static constexpr std::size_t most_combinations = 1'000'000'000;
  static constexpr std::size_t most_configs = 4'000'000;

  /// Constants named `size[0]`, `size[1]`... make up the list `size` in expressions.
  explicit Space(std::vector<Parameter> parameters, const std::vector<Restriction>& restrictions = {},
                 const Config& constants = {});
  /// These configs and no others. They need not all have the same parameters.
  static Space of(std::span<const Config> configs);

  std::span<const Parameter> parameters() const;
  std::size_t size() const;
  Config at(std::size_t index) const;
  std::optional<std::size_t> find(const Config& config) const;
  /// The config of the parameters' defaults, if some have one and it is legal. The others take their first value.
  std::optional<std::size_t> default_index() const;

  const detail::Grid& grid() const { return *grid_; }

 private:
  Space() = default;

  std::shared_ptr<const detail::Grid> grid_;
};

/// Constants for restrictions: `architecture`, `units`, `shared_bytes` and `compute_capability` (90, or 0 on a CPU).
STROP_API Config constants_of(const Target& target);
/// Those, and `operation`, each operand's `x_dtype` and `x_shape[i]`, and the attributes, such as `stride[i]`.
STROP_API Config constants_of(const Target& target, const Problem& problem);

}  // namespace strop
