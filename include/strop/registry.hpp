#pragma once

#include <optional>
#include <string>
#include <vector>

#include "strop/candidate.hpp"
#include "strop/kernel_set.hpp"

namespace strop {

struct FamilyInfo {
  std::string name{};
  std::string summary{};
  std::string plugin{};
  std::string platform{};
  Engine engine = Engine::native;
  int priority = 0;
  std::vector<std::string> operations{};
  std::vector<std::string> architectures{};  ///< Empty for every one of its platform.
};

/// A field that is left out matches anything.
struct FamilyFilter {
  std::string name{};
  std::string operation{};
  std::string platform{};
  std::string architecture{};
  std::optional<Engine> engine{};
  std::optional<KernelSet> kernel_set{};  ///< Keeps the families that it names, and joins the result.
};

/// The families that the plug-ins offer, highest priority first, and any kernels declared among them.
struct STROP_API Registry {
  std::vector<FamilyInfo> families{};
  std::optional<KernelSet> kernel_set{};

  Registry filtered(const FamilyFilter& filter) const;
  /// `KernelSet::from_json` reads the declared kernels back from this.
  std::string to_json() const;
};

}  // namespace strop
