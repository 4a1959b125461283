#include "dispatch/probation.hpp"

#include "operations/shrink.hpp"
#include "problem/fail.hpp"
#include "runtime/digest.hpp"
#include "runtime/output_file.hpp"
#include "runtime/text_file.hpp"

namespace strop::detail {
namespace {

/// For a problem that will not shrink.
constexpr double most_reference_seconds = 1;

}  // namespace

std::shared_ptr<const Kernel> Probation::load(const Family& family, const Task& task, const Config& config,
                                              std::string_view binary) {
  const Target& target = task.processor()->target();
  const bool writes = std::ranges::any_of(task.problem().operands(), [](const Operand& operand) {
    return operand.output && element_count(operand.tensor) != 0;
  });
  if (target.untried && writes) {
    const std::string key = digest(fmt::format("{} {} {}", target.model, family.version(), digest(binary)));
    std::optional<std::string> verdict = recall(key);
    if (!verdict) remember(key, verdict.emplace(try_out(family, task, config, binary)));
    if (!verdict->empty())
      fail(ErrorCode::compile_failed, "its binary failed the check on {}: {}", target.model, *verdict);
  }
  return family.load(task, config, binary);
}

std::string Probation::try_out(const Family& family, const Task& task, const Config& config,
                               std::string_view binary) const {
  const std::string key = family.binary_key(task, config);
  const auto shares_binary = [&](const Problem& problem) {
    const Task other(task.processor(), problem);
    return !key.empty() && family.refusal(other).empty() &&
           std::ranges::any_of(family.space(other), [&](const Config& each) { return config.contains(each); }) &&
           family.binary_key(other, config) == key;
  };
  const Task small(task.processor(), shrunk(task.problem(), shares_binary));
  const Measurement result =
      witness_.check(small.problem(), *family.load(small, config, binary), Deadline(most_reference_seconds));
  settings_->log.info(fmt::format("checked {} on {}", family.info().name, small.problem().key()));
  return result.ok() ? "" : fmt::format("{}, in {}", result.reason, small.problem().key());
}

std::optional<std::string> Probation::recall(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = verdicts_.find(key); known != verdicts_.end()) return known->second;
  const std::filesystem::path file = settings_->cache_directory / "checked" / key;
  std::error_code missing;
  if (settings_->cache_directory.empty() || !is_regular_file(file, missing)) return std::nullopt;
  return verdicts_[key] = read_file(file, largest_text_file);
}

void Probation::remember(const std::string& key, const std::string& verdict) {
  const std::scoped_lock lock(mutex_);
  verdicts_[key] = verdict;
  if (settings_->cache_directory.empty() || settings_->read_only) return;
  const std::filesystem::path folder = settings_->cache_directory / "checked";
  try {
    create_directories(folder);
    write_file(folder / key, verdict);
  } catch (const std::runtime_error&) {
    settings_->log.warn(
        fmt::format("cannot write to {}, so the next program checks its kernels again", folder.string()));
  }
}

}  // namespace strop::detail
