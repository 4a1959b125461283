// What the database's measurements say that a request should get.
#pragma once

#include "dispatch/selector.hpp"

namespace strop::detail {

/// A search may have been narrow: one engine, one family, a limit on the workspace, a tiny budget. So its winner counts
/// only if it has met the *default*, the candidate that the request gets from the estimates alone.
class MeasuredChoice {
 public:
  /// All of these must outlive it.
  MeasuredChoice(Database& database, const Task& task, std::span<const Family* const> families,
                 const PlanOptions& options, Selector& selector);

  /// Nothing if the default is to serve.
  const Contender* contender() const { return best_ ? &best_->winner : nullptr; }
  /// Whether it comes from the problem's own records, and not from a neighbour's.
  bool is_own() const { return best_ && best_->subject == subject_; }
  Source source() const { return is_own() ? Source::database : Source::heuristic; }
  /// For an explanation.
  std::vector<std::string> notes() const;

  /// The problem's record of this contender's present version, or null.
  const Record* record_of(const Contender& contender) const;
  /// Why a contender that was once caught misbehaving is never chosen; empty if it was not.
  std::string failure_of(const Contender& contender) const;

  /// Every eligible candidate in the order that a search should try them. What the request gets now goes first, so that
  /// the shortest search cannot end with something worse.
  std::vector<Contender> search_order();
  /// Notes that a search which has timed that first candidate has as good as met the default.
  void note_search(const Tuning& tuning);

 private:
  /// One problem's records, and their choice for the request.
  struct Verdict {
    Subject subject;
    std::vector<Record> records;
    Contender winner;
  };

  const Contender* default_of(Selector& selector) const;
  bool has_met(const Verdict& verdict, const Contender* rival) const;
  bool has_met_default(const Verdict& own) const;
  bool is_brief(const Subject& subject, std::span<const Record> records, const Family& family) const;
  /// The families that were searched only briefly, or not at all.
  std::vector<const Family*> gaps_of(const Verdict& verdict) const;
  bool can_follow(const Verdict& neighbour) const;
  bool overrules(const Verdict& neighbour, const Verdict& nearer) const;
  void consult_neighbours();

  Database& database_;
  const Task& task_;
  std::span<const Family* const> families_;
  const PlanOptions& options_;
  Selector& selector_;
  Subject subject_;
  std::vector<Record> records_;
  std::optional<Verdict> best_;
  mutable std::optional<std::vector<Contender>> shortlist_;
};

}  // namespace strop::detail
