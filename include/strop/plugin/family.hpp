// What a kernel author implements. plugin.h gives the contract of each function.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "strop/candidate.hpp"
#include "strop/plugin/problem.hpp"
#include "strop/target.hpp"

namespace strop::plugin {

using Binary = std::string;

class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual std::size_t workspace_bytes() const { return 0; }
  virtual std::size_t prepared_bytes() const { return 0; }
  /// Kernels of a family that give the same text prepare the same bytes from one tensor, so a model's plans share them.
  virtual std::string prepared_form() const { return {}; }
  virtual void prepare(const Arguments& /*arguments*/) const {}
  virtual void run(const Arguments& arguments) const = 0;
};

struct Description {
  const char* name = "";
  const char* summary = "";
  const char* platform = "";
  const char* operations = "";     ///< Joined by commas.
  const char* architectures = "";  ///< Likewise; empty for all.
  int priority = 0;
  std::uint32_t flags = 0;  ///< STROP_FAMILY_*
  /// The operands, attributes and types beyond its operations' base forms that it handles, joined by commas.
  const char* understands = "";
};

class Family {
 public:
  virtual ~Family() = default;

  virtual Description description() const = 0;
  virtual std::string version() const = 0;
  /// Why the family cannot serve this problem; empty if it can.
  virtual std::string refusal(const Target& target, const Problem& problem) const = 0;
  virtual std::vector<Config> space(const Target& target, const Problem& problem) const = 0;
  virtual Estimate estimate(const Target& target, const Problem& problem, const Config& config) const = 0;
  virtual Binary compile(const Target& /*target*/, const Problem& /*problem*/, const Config& /*config*/) const {
    return {};
  }
  virtual std::unique_ptr<Kernel> load(const Target& target, const Problem& problem, const Config& config,
                                       std::string_view binary) const = 0;
  /// Equal for problems that share a binary, and cheaper than compiling it. Empty if that is not known.
  virtual std::string binary_key(const Target& /*target*/, const Problem& /*problem*/, const Config& /*config*/) const {
    return {};
  }
  /// The same as `space` and in its order, but it may leave out the configs whose estimates say `tuned_only`.
  virtual std::vector<Config> untuned_space(const Target& target, const Problem& problem) const {
    return space(target, problem);
  }
};

}  // namespace strop::plugin
