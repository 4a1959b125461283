#pragma once

#include <map>

#include "search/search.hpp"
#include "store/database.hpp"
#include "tune/candidate_set.hpp"

namespace strop::detail {

/// Every candidate's latest result, and its way into the database.
class Results {
 public:
  /// A run can fail for want of memory, so such records are forgotten. With `retry_builds`, so are failed builds.
  Results(Database& database, Subject subject, std::span<const CandidateSet> sets, bool retry_builds);
  Results(const Results&) = delete;
  Results& operator=(const Results&) = delete;
  ~Results();

  const std::map<Pick, Record>& records() const { return records_; }
  const Record& at(Pick pick) const { return records_.at(pick); }
  /// The fastest first and failures last; with `trusted_first`, the order in which the dispatcher picks.
  std::vector<Pick> standings(bool trusted_first) const;

  /// Where the candidate of this name stands among the sets.
  std::optional<Pick> locate(std::string_view name) const;

  void add(Pick pick, Measurement measurement, bool finalist);
  /// Keeps the last result out of the database.
  void withhold() { unsaved_.pop_back(); }
  void save();
  /// Saves if that has not been done lately, which bounds what a kill can lose.
  void save_soon();

 private:
  Database& database_;
  Subject subject_;
  std::span<const CandidateSet> sets_;
  std::map<Pick, Record> records_;
  std::vector<Record> unsaved_;
  Deadline next_save_{0};
  std::int64_t started_ = microseconds_since_1970();
};

}  // namespace strop::detail
