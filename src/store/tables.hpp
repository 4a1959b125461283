// The tuning database's format: its tables, and how records go in and out of them. Every failure throws.
#pragma once

#include <span>

#include "store/sqlite.hpp"
#include "strop/config.hpp"
#include "strop/database.hpp"
#include "strop/problem.hpp"
#include "strop/target.hpp"

namespace strop::detail {

/// A candidate that is slower than the best by more than this is no finalist, and is not timed again.
inline constexpr double finalist_factor = 1.25;

/// Whose measurements: a problem's on a model of device. Every ordinal of that model shares them.
struct Subject {
  Subject(const Problem& problem, const Target& target);
  Subject(std::string problem, std::string device) : problem(std::move(problem)), device(std::move(device)) {}

  auto operator<=>(const Subject&) const = default;

  std::string problem;
  std::string device;
};

inline std::string_view family_of(std::string_view candidate) { return candidate.substr(0, candidate.find(':')); }

/// Throws for a name whose config cannot be read.
inline Config config_of(std::string_view candidate) {
  return Config::parse(candidate.substr(std::min(candidate.size(), family_of(candidate).size() + 1)));
}

/// Finalists first, then the fastest; failures last.
void sort_by_trust(std::vector<Record>& records);

/// Whether a later search had another version of its family.
bool is_superseded(const Record& record, std::span<const Record> all);

/// Stands among a problem's searches for the records of a family that lost, and have been pruned.
inline std::string pruned_mark(std::string_view family) { return "pruned " + std::string(family); }

/// The present, as `Record::tuned_at` has it.
std::int64_t microseconds_since_1970();

namespace tables {

using sqlite::Connection;

void initialize(Connection& connection);
/// Makes an empty database, unless another process has just done so.
void create_file(const std::filesystem::path& path);
void check_format(Connection& connection, const std::filesystem::path& path);

/// The database beside this one in which results wait while it is locked.
std::filesystem::path waiting_path(const std::filesystem::path& path);
bool is_empty(Connection& connection);
/// Moves what waits into the database, all or nothing.
void take_in_waiting(const std::filesystem::path& path, bool patient);

std::vector<Record> records(Connection& connection, const Subject& subject);
std::vector<std::string> searches(Connection& connection, const Subject& subject);

/// These two need a transaction. With `keep_later`, a record does not replace one of the same or a later search.
/// Returns how many were taken.
std::size_t add_records(Connection& connection, const Subject& subject, std::span<const Record> records,
                        bool keep_later);
void add_search(Connection& connection, const Subject& subject, const std::string& scope);

/// Problems of the subject's kind on its device that are closest in volume, and its own problem on other devices. With
/// a `family`, the former are those for which it has been tried.
std::vector<Subject> relatives(Connection& connection, const Subject& subject, double widest_gap,
                               std::string_view family);

}  // namespace tables
}  // namespace strop::detail
