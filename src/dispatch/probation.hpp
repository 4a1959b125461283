#pragma once

#include <map>

#include "dispatch/witness.hpp"
#include "runtime/settings.hpp"

namespace strop::detail {

/// Loads kernels. On an untried device, it first has the CPU check each binary on a small problem. The verdicts are
/// files in the cache's folder `checked`: empty for a pass, else the reason.
class Probation {
 public:
  Probation(std::shared_ptr<const Settings> settings, std::span<const Family> families)
      : settings_(std::move(settings)), witness_(families) {}

  /// Throws `compile_failed` for a binary that has failed its check.
  std::shared_ptr<const Kernel> load(const Family& family, const Task& task, const Config& config,
                                     std::string_view binary);

 private:
  std::string try_out(const Family& family, const Task& task, const Config& config, std::string_view binary) const;
  std::optional<std::string> recall(const std::string& key);
  void remember(const std::string& key, const std::string& verdict);

  std::shared_ptr<const Settings> settings_;
  Witness witness_;
  ForkSafeMutex mutex_;
  std::map<std::string, std::string> verdicts_;
};

}  // namespace strop::detail
