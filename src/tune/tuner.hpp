// Tunes a problem among candidates, with the database as its memory.
#pragma once

#include "runtime/family.hpp"
#include "tune/database.hpp"

namespace strop::detail {

/// The contenders that are worth measuring, out of all in the heuristic's order. Families take turns, so that a
/// search that is cut short has tried the best of each.
std::vector<Contender> shortlist(std::span<const Contender> ranked, const Budget& budget);

/// Measures the shortlist's contenders that have no current record, then times the best of each engine again.
Tuning tune(const Task& task, const Family& reference, std::span<const Contender> ranked, const PlanOptions& options,
            Database& database);

}  // namespace strop::detail
