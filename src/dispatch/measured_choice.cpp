#include "dispatch/measured_choice.hpp"

#include <algorithm>

#include "operations/list.hpp"
#include "problem/fail.hpp"
#include "tune/candidate_set.hpp"

namespace strop::detail {
namespace {

/// A plan looks at no further neighbours once it has seen this many that were searched well.
constexpr int most_thorough_neighbours = 3;

bool heeds_database(const PlanOptions& options) {
  return (options.select == Select::automatic || options.select == Select::tune) &&
         options.kernel.find(':') == std::string::npos;
}

/// Of any version, and with any outcome; or null.
const Record* any_record(std::span<const Record> records, const std::string& name) {
  const auto found = std::ranges::find_if(records, [&](const Record& each) { return each.measurement.kernel == name; });
  return found == records.end() ? nullptr : &*found;
}

std::size_t count_of(const Family& family, std::span<const Record> records) {
  return std::ranges::count_if(
      records, [&](const Record& record) { return family_of(record.measurement.kernel) == family.info().name; });
}

/// Stands among a problem's searches for a candidate that is no better than one that has a record.
std::string beaten_mark(const Contender& contender) { return "beaten " + contender.candidate.name(); }

}  // namespace

MeasuredChoice::MeasuredChoice(Database& database, const Task& task, std::span<const Family* const> families,
                               const PlanOptions& options, Selector& selector)
    : database_(database),
      task_(task),
      families_(families),
      options_(options),
      selector_(selector),
      subject_(task.problem(), task.processor()->target()) {
  if (!heeds_database(options)) return;
  records_ = database.records(subject_);
  if (std::optional<Contender> winner = selector.stored(records_)) {
    best_ = {subject_, records_, *std::move(winner)};
    if (!has_met_default(*best_)) best_.reset();
  }
  if (!options.heuristic) consult_neighbours();
}

const Record* MeasuredChoice::record_of(const Contender& contender) const {
  if (records_.empty()) return nullptr;
  const std::string name = contender.candidate.name();
  const auto found = std::ranges::find_if(records_, [&](const Record& record) {
    return record.measurement.kernel == name && record.version == contender.family->version();
  });
  return found == records_.end() ? nullptr : &*found;
}

std::string MeasuredChoice::failure_of(const Contender& contender) const {
  const Record* record = record_of(contender);
  if (record == nullptr || record->measurement.ok() || record->measurement.outcome == Outcome::build_failed) return {};
  return "failed in tuning: " + record->measurement.reason;
}

/// The first of the ranking that is not known to fail; or null.
const Contender* MeasuredChoice::default_of(Selector& selector) const {
  return selector.find_untuned([&](const Contender& contender) {
    const Record* record = record_of(contender);
    return record == nullptr || record->measurement.ok();
  });
}

bool MeasuredChoice::has_met(const Verdict& verdict, const Contender* rival) const {
  return rival == nullptr || any_record(verdict.records, rival->candidate.name()) != nullptr ||
         database_.searched(verdict.subject, beaten_mark(*rival)) ||
         database_.searched(verdict.subject, pruned_mark(rival->candidate.family));
}

bool MeasuredChoice::has_met_default(const Verdict& own) const {
  const auto meets = [&](const PlanOptions& request) {
    Selector selector(task_, families_, request);
    return has_met(own, default_of(selector));
  };
  // The caller's function may favour what no search by the estimates would try.
  PlanOptions plain = options_;
  plain.heuristic = nullptr;
  if ((options_.heuristic && meets(plain)) || has_met(own, default_of(selector_))) return true;

  // A stored file may be pruned and have no mark of that. The mark of its whole search shows the same.
  const auto is_loser = [](const Record& record) { return record.measurement.ok() && !record.finalist; };
  if (std::ranges::any_of(own.records, is_loser)) return false;
  const PlanOptions whole{.strict_nonfinite = false};
  return database_.searched(subject_, Selector(task_, families_, whole).scope());
}

/// Whether fewer than half of the family's configs were tried that a search without a budget would try.
bool MeasuredChoice::is_brief(const Subject& subject, std::span<const Record> records, const Family& family) const {
  const std::size_t tried = count_of(family, records);
  std::size_t usual = 1;
  if (family.info().engine == Engine::native) {
    const auto share_of = [&](const auto& all) { return std::ranges::count(all, &family, &Contender::family); };
    if (2 * tried >= std::min<std::size_t>(share_of(selector_.untuned()), default_evaluations)) return false;
    if (!shortlist_) shortlist_ = shortlist(selector_.untuned(), {});
    usual = share_of(*shortlist_);
  }
  return 2 * tried < usual && !database_.searched(subject, pruned_mark(family.info().name));
}

std::vector<const Family*> MeasuredChoice::gaps_of(const Verdict& verdict) const {
  std::vector<const Family*> gaps;
  for (const Family* family : selector_.families()) {
    if (is_brief(verdict.subject, verdict.records, *family)) gaps.push_back(family);
  }
  return gaps;
}

/// The default may be no candidate there, or an unlikely one. Then it is enough that its family was searched well, and
/// that nothing kept the neighbour's own default out.
bool MeasuredChoice::can_follow(const Verdict& neighbour) const {
  const Contender& rival = *default_of(selector_);
  if (has_met(neighbour, &rival)) return true;
  if (is_brief(neighbour.subject, neighbour.records, *rival.family)) return false;
  const Task task(task_.processor(), problem_of_key(neighbour.subject.problem));
  Selector selector(task, families_, options_);
  return !selector.untuned().empty() && has_met(neighbour, &selector.untuned().front());
}

/// Whether the neighbour has tried both winners, and the nearer search only its own.
bool MeasuredChoice::overrules(const Verdict& neighbour, const Verdict& nearer) const {
  const Record* beaten = any_record(neighbour.records, general_name(nearer.winner.candidate));
  if (beaten == nullptr || any_record(nearer.records, neighbour.winner.candidate.name()) != nullptr) return false;
  // What is measured elsewhere later does not unsettle a problem's own winner.
  return !is_own() || beaten->tuned_at <= any_record(records_, nearer.winner.candidate.name())->tuned_at;
}

/// The nearest neighbour that can be followed is. After that, one can only fill a gap, by having tried twice as much.
void MeasuredChoice::consult_neighbours() {
  const Contender* rival = default_of(selector_);
  std::vector<const Family*> gaps;
  if (best_) gaps = gaps_of(*best_);
  if (rival == nullptr || (best_ && gaps.empty())) return;
  int thorough = 0;
  for (Subject& subject : database_.tuned_neighbours(subject_, rival->candidate.family)) {
    if (thorough == most_thorough_neighbours || (best_ && gaps.empty())) return;
    std::vector<Record> records = database_.records(subject);
    std::erase_if(records, [&, version = rival->family->version()](const Record& record) {
      return family_of(record.measurement.kernel) == rival->candidate.family && record.version != version;
    });
    const auto fills = [&](const Family* gap) {
      return std::ranges::count(gaps, gap) != 0 &&
             count_of(*gap, records) >= std::max<std::size_t>(2 * count_of(*gap, best_->records), 1);
    };
    if (best_ && !is_brief(subject, records, *rival->family)) ++thorough;
    if (best_ && std::ranges::none_of(gaps, fills)) continue;
    std::optional<Contender> winner = selector_.from_neighbour(records);
    if (!winner || !failure_of(*winner).empty() || (best_ && !fills(winner->family))) continue;
    Verdict neighbour{std::move(subject), std::move(records), *std::move(winner)};
    if ((best_ && !overrules(neighbour, *best_)) || !can_follow(neighbour)) continue;
    best_ = std::move(neighbour);
    gaps = gaps_of(*best_);
  }
}

std::vector<std::string> MeasuredChoice::notes() const {
  std::vector<std::string> notes;
  if (is_own()) {
    if (record_of(best_->winner) == nullptr)
      notes.emplace_back("the stored choice was measured with another kernel source or compiler; tune again");
    return notes;
  }
  if (best_) notes.push_back("chosen by the measurements of a tuned neighbour, " + best_->subject.problem);
  if (const std::optional<Contender> unproven = selector_.stored(records_)) {
    notes.push_back(
        fmt::format("{} is the fastest stored, but was not timed against this choice", unproven->candidate.name()));
  }
  return notes;
}

std::vector<Contender> MeasuredChoice::search_order() {
  std::vector<Contender> order = selector_.searchable();
  const auto lead_with = [&](const Contender* leader) {
    if (leader == nullptr) return;
    const std::string name = general_name(leader->candidate);
    std::ranges::stable_partition(
        order, [&](const Contender& each) { return each.family == leader->family && each.candidate.name() == name; });
  };
  lead_with(default_of(selector_));
  if (best_ && record_of(best_->winner) == nullptr) lead_with(&best_->winner);
  return order;
}

void MeasuredChoice::note_search(const Tuning& tuning) {
  if (!best_ || tuning.evaluations == 0) return;
  const auto has_passed = [&](const Contender& contender) {
    const auto found = std::ranges::find(tuning.measurements, contender.candidate.name(), &Measurement::kernel);
    return found != tuning.measurements.end() && found->ok();
  };
  const Contender* rival = default_of(selector_);
  if (rival != nullptr && !has_passed(*rival) && has_passed(best_->winner))
    database_.mark_searched(subject_, beaten_mark(*rival));
}

}  // namespace strop::detail
