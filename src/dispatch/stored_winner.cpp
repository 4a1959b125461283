#include "dispatch/stored_winner.hpp"

#include "dispatch/dispatcher.hpp"
#include "operations/list.hpp"

namespace strop::detail {
namespace {

std::optional<Problem> operation_of(const History& history) try {
  return problem_of_key(history.problem);
} catch (const Error&) {
  return std::nullopt;
}

StoredWinner best_record(const History& history) {
  for (const Record& record : history.records) {
    if (record.measurement.ok() && !is_superseded(record, history.records)) return {record.measurement.kernel};
  }
  return {};
}

}  // namespace

StoredWinner winner_of(const Context& context, const History& history) {
  const std::optional<Problem> problem = operation_of(history);
  if (!problem) return best_record(history);
  for (const Device& device : context.devices()) {
    if (Subject(*problem, device.target()).device != history.device) continue;
    const auto choice = device.dispatcher().foresee(*problem, {});
    return choice ? StoredWinner{choice->first.name(), choice->second} : StoredWinner{};
  }
  // Only a vendor's kernels have no estimate, and alone they have won nothing.
  const auto is_native = [](const Record& record) { return record.estimate_us > 0; };
  return std::ranges::any_of(history.records, is_native) ? best_record(history) : StoredWinner{};
}

}  // namespace strop::detail
