#include "tune/results.hpp"

namespace strop::detail {
namespace {

constexpr double save_interval_seconds = 0.1;

}  // namespace

Results::Results(Database& database, Subject subject, std::span<const CandidateSet> sets, bool retry_builds)
    : database_(database), subject_(std::move(subject)), sets_(sets) {
  for (Record& record : database.records(subject_)) {
    const Outcome outcome = record.measurement.outcome;
    if (outcome == Outcome::run_failed || (outcome == Outcome::build_failed && retry_builds)) continue;
    const std::optional<Pick> pick = locate(record.measurement.kernel);
    if (pick && record.version == sets[pick->course].version) records_.emplace(*pick, std::move(record));
  }
}

// What was measured is kept even when an exception ends the search.
Results::~Results() {
  try {
    save();
  } catch (...) {
    return;
  }
}

std::optional<Pick> Results::locate(std::string_view name) const try {
  for (std::size_t index = 0; index < sets_.size(); ++index) {
    if (sets_[index].family != family_of(name)) continue;
    if (const std::optional<Point> point = sets_[index].space.find(config_of(name))) return Pick{index, *point};
  }
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

std::vector<Pick> Results::standings(bool trusted_first) const {
  std::vector<Pick> picks;
  picks.reserve(records_.size());
  for (const auto& [pick, record] : records_) picks.push_back(pick);
  std::ranges::stable_sort(picks, {}, [&](Pick pick) {
    return std::tuple(!at(pick).measurement.ok(), trusted_first && !at(pick).finalist, at(pick).measurement.us);
  });
  return picks;
}

void Results::add(Pick pick, Measurement measurement, bool finalist) {
  const CandidateSet& set = sets_[pick.course];
  const double estimate_us = set.estimates.empty() ? 0 : set.estimates[pick.point];
  unsaved_.push_back(records_[pick] = {std::move(measurement), set.version, finalist, started_, estimate_us});
}

void Results::save() {
  database_.store(subject_, unsaved_);
  unsaved_.clear();
  next_save_ = Deadline(save_interval_seconds);
}

void Results::save_soon() {
  if (next_save_.passed()) save();
}

}  // namespace strop::detail
