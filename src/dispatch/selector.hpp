#pragma once

#include <map>

#include "runtime/family.hpp"
#include "store/database.hpp"

namespace strop::detail {

/// Works out which candidates a request allows, and in what order. It builds and times nothing, and asks a family for
/// its space only when the answer is needed, since a vendor library takes long to give it.
class Selector {
 public:
  /// `families` are those of the task's platform, highest priority first. `notes`, if given, collects the reasons.
  Selector(const Task& task, std::span<const Family* const> families, const PlanOptions& options,
           Explanation* notes = nullptr);

  /// Those that serve the operation, or the one that the request names.
  std::span<const Family* const> families() const { return families_; }

  /// The database's best record that is still eligible.
  std::optional<Contender> stored(std::span<const Record> records);

  /// The best of another problem's records for this one, each scaled by the ratio of its estimates for the two.
  std::optional<Contender> from_neighbour(std::span<const Record> records);

  /// The eligible candidates by the request's policy, the choice first.
  const std::vector<Contender>& untuned();
  /// The first of those that `takes` accepts, or null. It is offered each once, and mostly the rest are never
  /// estimated.
  const Contender* find_untuned(const std::function<bool(const Contender&)>& takes);
  /// The same as `untuned`, for a request that is to take it: the notes gain the families that it leaves out.
  const std::vector<Contender>& ranked();

  /// Every eligible candidate by its estimate, whether or not an untuned plan would take it.
  std::vector<Contender> searchable();

  /// The specialised forms of those, where they have one and the request leaves the choice open.
  std::vector<Contender> specialised_forms(std::span<const Contender> contenders) const;

  /// Stands for the set of eligible candidates, down to their families' versions.
  std::string scope();

  /// How `ranked` came to its order.
  Source source() const;

  /// Throws the error for a request that nothing serves.
  [[noreturn]] void fail_unserved(const std::vector<Refusal>& failures) const;

  /// Why this candidate is not eligible; empty if it is.
  std::string objection(const Candidate& candidate) const;

 private:
  bool admits(const Family& family);
  /// Null unless it is admitted.
  const Family* family_for(const Record& record);
  std::optional<Contender> contender_for(const Family& family, const Record& record);
  bool is_current(const Record& record);
  std::string objection(const Family& family) const;
  std::optional<int> declared_priority(const Family& family, const Config* config) const;
  /// The config's priority, if the request asks for it.
  std::optional<int> asked_priority(const Family& family, const Config& config) const;
  std::optional<Contender> asked_form(Contender contender);
  const std::vector<Contender>& contenders(const Family& family);
  std::vector<Contender> gather(bool with_vendors);
  std::vector<Contender> leaders() const;
  void order(std::vector<Contender>& contenders, bool untuned) const;
  void lead_with_vendors(std::vector<Contender>& natives);
  void refuse(std::string name, std::string reason);

  const Task& task_;
  std::vector<const Family*> families_;
  const PlanOptions& options_;
  Explanation* notes_;
  std::string named_family_;
  std::optional<Config> named_config_;
  std::map<const Family*, bool> admitted_;
  std::map<const Family*, std::vector<Contender>> contenders_;
  std::optional<std::vector<Contender>> leaders_;
  std::optional<std::vector<Contender>> untuned_;
  std::vector<Refusal> refusals_;
};

/// The time that the target's arithmetic or its memory needs, whichever is longer.
double floor_us(const Problem& problem, const Target& target);

inline bool is_same(const Candidate& one, const Candidate& other) {
  return one.family == other.family && one.config == other.config;
}

/// The name of a candidate without its specialisation.
std::string general_name(const Candidate& candidate);

/// The options that shape a search, but for its time.
std::string course_of(const PlanOptions& options);

/// A search with a limit on its time may be cut short, so it has a scope of its own. A request with such a limit is
/// content with either.
std::string timed_scope(const std::string& scope, const PlanOptions& options);
bool is_searched(Database& database, const Subject& subject, const std::string& scope, const PlanOptions& options);

}  // namespace strop::detail
