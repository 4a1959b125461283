#include "dispatch/selector.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "runtime/digest.hpp"

namespace strop::detail {
namespace {

constexpr double unknown_cost = std::numeric_limits<double>::max();
/// How many of a neighbour's best records are weighed, and by how much one must seem faster to displace a better one.
constexpr std::size_t neighbour_records = 16;
constexpr double neighbour_margin = 1.1;
constexpr std::string_view left_out = "kernels are left out";

/// The records that passed: finalists first, and then the fastest. Each search and each engine has finalists of its
/// own, so one that is far slower than a record that it has not met goes by its time alone.
std::vector<const Record*> by_merit(std::span<const Record> records) {
  const auto is_outrun = [&](const Record& finalist) {
    return std::ranges::any_of(records, [&](const Record& other) {
      const bool met = other.tuned_at == finalist.tuned_at && (other.estimate_us > 0) == (finalist.estimate_us > 0);
      return !met && !other.finalist && other.measurement.ok() &&
             other.measurement.us * finalist_factor < finalist.measurement.us && !is_superseded(other, records);
    });
  };
  std::vector<const Record*> order;
  for (const Record& record : records) {
    if (record.measurement.ok()) order.push_back(&record);
  }
  std::ranges::stable_sort(order, {}, [](const Record* record) { return record->measurement.us; });
  std::ranges::stable_partition(order, [&](const Record* record) { return record->finalist && !is_outrun(*record); });
  return order;
}

}  // namespace

double floor_us(const Problem& problem, const Target& target) {
  constexpr int products_of_parts = 6;  // By which tensor cores give true f32.
  double peak = target.flops_16bit;
  if (size_of(problem.operands().front().tensor.dtype) > 2) {
    peak = problem.data().attribute("tf32") != nullptr ? target.flops_tf32
                                                       : std::max(target.flops_f32, peak / products_of_parts);
  }
  if (problem.data().schema->product &&
      size_of(problem.operands()[0].tensor.dtype) + size_of(problem.operands()[1].tensor.dtype) == 2)
    peak = std::max(2 * peak, 4 * target.flops_f32);  // Tensor cores, or VNNI.
  return 1e6 * std::max(problem.flops() / peak, problem.least_bytes() / target.bandwidth);
}

std::string general_name(const Candidate& candidate) {
  Candidate general{candidate.family};
  for (const auto& [name, value] : candidate.config.entries()) {
    if (!is_specialised(Config{{name, value}})) general.config.set(name, value);
  }
  return general.name();
}

std::string course_of(const PlanOptions& options) {
  return fmt::format("{} {} {}", options.budget.evaluations.value_or(0), name_of(options.strategy), options.seed);
}

std::string timed_scope(const std::string& scope, const PlanOptions& options) {
  return options.budget.seconds ? scope + " timed" : scope;
}

bool is_searched(Database& database, const Subject& subject, const std::string& scope, const PlanOptions& options) {
  return database.searched(subject, scope) || database.searched(subject, timed_scope(scope, options));
}

Selector::Selector(const Task& task, std::span<const Family* const> families, const PlanOptions& options,
                   Explanation* notes)
    : task_(task), options_(options), notes_(notes), named_family_(family_of(options.kernel)) {
  std::vector<std::string_view> names;
  for (const Family* family : families) {
    if (std::ranges::count(family->info().operations, task.problem().operation()) == 0) continue;
    names.emplace_back(family->info().name);
    if (options.kernel.empty() || family->info().name == named_family_) families_.push_back(family);
  }
  if (!options.kernel.empty() && families_.empty()) {
    reject("{}: no family named '{}' serves it on {}; there are {}", task.problem().operation(), named_family_,
           task.processor()->id(), fmt::join(names, ", "));
  }
  if (named_family_.size() < options.kernel.size()) {
    named_config_ = Config::parse(std::string_view(options.kernel).substr(named_family_.size() + 1));
  }
  if (!options.kernel_set) return;
  for (const DeclaredKernel& declared : options.kernel_set->kernels()) {
    if (declared.signature.matches(task.problem()) && std::ranges::count(names, declared.family) == 0) {
      refuse(declared.family, fmt::format("is in the kernel set, but {} has no such family", task.processor()->id()));
    }
  }
}

void Selector::refuse(std::string name, std::string reason) {
  refusals_.push_back({std::move(name), std::move(reason)});
  if (notes_ != nullptr) notes_->refusals.push_back(refusals_.back());
}

/// The highest priority among the kernel set's entries that cover this family and, if given, this config.
std::optional<int> Selector::declared_priority(const Family& family, const Config* config) const {
  if (!options_.kernel_set) return family.info().priority;
  std::optional<int> priority;
  for (const DeclaredKernel& declared : options_.kernel_set->kernels()) {
    if (declared.family == family.info().name && declared.signature.matches(task_.problem()) &&
        (declared.architecture.empty() || declared.architecture == task_.processor()->target().architecture) &&
        (config == nullptr || config->contains(declared.config))) {
      priority = std::max(declared.priority, priority.value_or(declared.priority));
    }
  }
  return priority;
}

std::string Selector::objection(const Family& family) const {
  const Engine engine = family.info().engine;
  if (options_.engines == (engine == Engine::native ? Engines::vendor : Engines::native)) {
    return fmt::format("{} {}", name_of(engine), left_out);
  }
  if (!declared_priority(family, nullptr)) return "is not in the kernel set for this signature and architecture";
  if (family.is_reference() && options_.kernel.empty() && !options_.kernel_set) {
    return "is the reference, and runs only when named";
  }
  return family.refusal(task_);
}

std::string Selector::objection(const Candidate& candidate) const {
  const Estimate& estimate = candidate.estimate;
  if (estimate.workspace_bytes > options_.workspace_limit) {
    return fmt::format("needs {} bytes of workspace, but the limit is {}", estimate.workspace_bytes,
                       options_.workspace_limit);
  }
  if (estimate.traits.nondeterministic && !options_.allow_nondeterministic) return "is not deterministic";
  if (estimate.traits.narrow_accumulator && !options_.allow_narrow_accumulator) return "sums in fewer than 32 bits";
  if (estimate.traits.unstable && !options_.allow_unstable) return "is not stable";
  if (estimate.traits.drops_nan && !options_.allow_dropped_nan) return "can lose a NaN in its activation";
  if (estimate.traits.spreads_nonfinite && options_.strict_nonfinite) return "can spread a NaN to nearby outputs";
  return {};
}

bool Selector::admits(const Family& family) {
  const auto [known, inserted] = admitted_.try_emplace(&family, true);
  if (!inserted) return known->second;
  if (std::string reason = objection(family); !reason.empty()) {
    refuse(family.info().name, std::move(reason));
    known->second = false;
  }
  return known->second;
}

std::optional<int> Selector::asked_priority(const Family& family, const Config& config) const {
  return named_config_ && config != *named_config_ ? std::nullopt : declared_priority(family, &config);
}

/// A config of the space as it is or, where a name or a kernel set asks only for that, specialised.
std::optional<Contender> Selector::asked_form(Contender contender) {
  auto& [family, candidate] = contender;
  const std::optional<int> general = asked_priority(*family, candidate.config);
  candidate.priority = general ? *general : asked_priority(*family, specialised(candidate.config)).value_or(0);
  if (general) return contender;
  std::optional<Contender> baked = specialised_form(contender);
  if (!baked) refuse(contender.candidate.name(), "cannot be specialised for this problem");
  return baked;
}

const std::vector<Contender>& Selector::contenders(const Family& family) {
  const auto [known, inserted] = contenders_.try_emplace(&family);
  std::vector<Contender>& eligible = known->second;
  if (!inserted || !admits(family)) return eligible;

  std::vector<Config> space;
  try {
    space = family.space(task_);
  } catch (const Error& error) {
    refuse(family.info().name, error.what());
    return eligible;
  }
  const auto is_named = [&](const Config& each) { return each == named_config_ || specialised(each) == named_config_; };
  if (named_config_ && std::ranges::none_of(space, is_named)) {
    reject("{}: {} has no config '{}' for this problem{}", task_.problem().operation(), named_family_,
           named_config_->to_string(), space.empty() ? "" : "; one that it has is '" + space[0].to_string() + "'");
  }
  const bool has_none = space.empty();
  std::erase_if(space, [&](const Config& each) {
    return !asked_priority(family, each) && !asked_priority(family, specialised(each));
  });
  eligible.reserve(space.size());
  const std::size_t earlier_refusals = refusals_.size();
  for (Candidate& candidate : family.candidates(task_, std::move(space))) {
    std::optional<Contender> contender = asked_form({&family, std::move(candidate)});
    if (!contender) continue;
    if (std::string reason = objection(contender->candidate); !reason.empty()) {
      refuse(contender->candidate.name(), std::move(reason));
    } else {
      eligible.push_back(*std::move(contender));
    }
  }
  if (eligible.empty() && refusals_.size() == earlier_refusals) {
    refuse(family.info().name,
           has_none ? "has no config for this problem" : "has none of the kernel set's configs for this problem");
  }
  return eligible;
}

const Family* Selector::family_for(const Record& record) {
  const auto found = std::ranges::find(families_, family_of(record.measurement.kernel),
                                       [](const Family* family) -> std::string_view { return family->info().name; });
  return found != families_.end() && admits(**found) ? *found : nullptr;
}

std::optional<Contender> Selector::contender_for(const Family& family, const Record& record) {
  const std::vector<Contender>& eligible = contenders(family);
  try {
    const Config config = config_of(record.measurement.kernel);
    for (const Contender& each : eligible) {
      if (!config.contains(each.candidate.config)) continue;
      if (each.candidate.config == config) return each;
      if (auto baked = specialised_form(each); baked && baked->candidate.config == config) return baked;
    }
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // A name that cannot be read is no candidate's.
  }
}

bool Selector::is_current(const Record& record) {
  const Family* family = family_for(record);
  return family != nullptr && family->version() == record.version;
}

std::optional<Contender> Selector::stored(std::span<const Record> records) {
  // The records of an older kernel or compiler stand until a later search has measured the best of them again.
  bool retuned = false;
  for (const Record* record : by_merit(records)) {
    const Family* family =
        record->measurement.workspace_bytes <= options_.workspace_limit ? family_for(*record) : nullptr;
    if (family == nullptr) continue;
    const bool current = is_current(*record);
    const auto is_later = [&](const Record& other) { return other.tuned_at > record->tuned_at && is_current(other); };
    if (!current && retuned && std::ranges::any_of(records, is_later)) continue;
    std::optional<Contender> contender = contender_for(*family, *record);
    if (!contender) continue;
    const auto replaces = [&, name = general_name(contender->candidate)](const Record& other) {
      return other.measurement.kernel == name && is_current(other);
    };
    if (current || std::ranges::none_of(records, replaces)) return contender;
    retuned = true;
  }
  return std::nullopt;
}

std::optional<Contender> Selector::from_neighbour(std::span<const Record> records) {
  // A vendor's kernel that had no rival there has not shown itself to be the best.
  const auto is_rival = [&](const Record& record) { return record.estimate_us > 0 && is_current(record); };
  const bool contested = options_.engines == Engines::vendor || std::ranges::any_of(records, is_rival);
  std::optional<Contender> best;
  double best_us = 0;
  std::size_t weighed = 0;
  for (const Record* each : by_merit(records)) {
    if (best && ++weighed == neighbour_records) break;
    const Record& record = *each;
    if (!is_current(record)) continue;
    const Family* family = family_for(record);
    if (family->info().engine == Engine::vendor && (best || !contested)) continue;
    std::optional<Contender> contender = contender_for(*family, record);
    if (!contender || contender->candidate.estimate.tuned_only) continue;
    const std::optional<double>& estimate = contender->candidate.estimate.us;
    const double us = estimate && record.estimate_us > 0 ? record.measurement.us * *estimate / record.estimate_us : 0;
    if (best && (us == 0 || us * neighbour_margin >= best_us)) continue;
    best = std::move(contender);
    best_us = us;
  }
  return best;
}

std::vector<Contender> Selector::gather(bool with_vendors) {
  std::vector<Contender> all;
  for (const Family* family : families_) {
    if (family->info().engine == Engine::vendor && !with_vendors) continue;
    const std::vector<Contender>& eligible = contenders(*family);
    all.insert(all.end(), eligible.begin(), eligible.end());
  }
  return all;
}

void Selector::order(std::vector<Contender>& contenders, bool untuned) const {
  std::vector<std::tuple<int, bool, double, std::size_t>> keys;
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    const Candidate& candidate = contenders[index].candidate;
    const double cost = options_.heuristic ? options_.heuristic(task_.problem(), candidate)
                                           : candidate.estimate.us.value_or(unknown_cost);
    if (!(cost <= unknown_cost)) continue;
    const bool held_back = untuned && candidate.estimate.tuned_only && !options_.heuristic && !options_.kernel_set;
    keys.emplace_back(options_.select == Select::priority ? ~candidate.priority : 0, held_back, cost, index);
  }
  std::ranges::sort(keys);
  std::vector<Contender> ordered;
  ordered.reserve(keys.size());
  for (const auto& key : keys) ordered.push_back(std::move(contenders[std::get<std::size_t>(key)]));
  contenders = std::move(ordered);
}

// A library lists its algorithms best first. They get a time near the floor, by which a graph can weigh a fusion.
void Selector::lead_with_vendors(std::vector<Contender>& natives) {
  constexpr std::ptrdiff_t tried = 4;
  constexpr double over_floor = 1.5;
  constexpr double launch_us = 3;
  const double us = std::min(natives.front().candidate.estimate.us.value_or(unknown_cost),
                             launch_us + over_floor * floor_us(task_.problem(), task_.processor()->target()));
  std::vector<Contender> vendors;
  for (const Family* family : families_) {
    if (family->info().engine != Engine::vendor) continue;
    const std::vector<Contender>& listed = contenders(*family);
    vendors.insert(vendors.end(), listed.begin(), listed.begin() + std::min(tried, std::ssize(listed)));
  }
  for (Contender& each : vendors) each.candidate.estimate.us = us;
  natives.insert(natives.begin(), vendors.begin(), vendors.end());
}

const std::vector<Contender>& Selector::untuned() {
  if (untuned_) return *untuned_;
  // Vendor libraries have no cost model, so by estimates alone they come into play only where nothing else does.
  const bool vendors_compete = options_.heuristic || options_.kernel_set || options_.select == Select::priority;
  std::vector<Contender> all = gather(vendors_compete);
  if (all.empty()) all = gather(true);
  order(all, true);
  if (!vendors_compete && !all.empty() && all.front().candidate.estimate.yields) lead_with_vendors(all);
  return untuned_.emplace(std::move(all));
}

/// How `untuned` begins, up to the candidates that it holds back. Empty for a request that has an order of its own.
std::vector<Contender> Selector::leaders() const {
  if (options_.heuristic || options_.kernel_set || options_.select == Select::priority || named_config_) return {};
  std::vector<Contender> all;
  for (const Family* family : families_) {
    if (family->info().engine == Engine::vendor || !objection(*family).empty()) continue;
    try {
      for (Candidate& each : family->candidates(task_, family->untuned_space(task_))) {
        if (!each.estimate.tuned_only && objection(each).empty()) all.push_back({family, std::move(each)});
      }
    } catch (const Error&) {
      return {};  // The whole ranking deals with it.
    }
  }
  order(all, true);
  if (!all.empty() && all.front().candidate.estimate.yields) return {};
  return all;
}

const Contender* Selector::find_untuned(const std::function<bool(const Contender&)>& takes) {
  if (!leaders_) leaders_ = contenders_.empty() ? leaders() : std::vector<Contender>();
  const std::vector<Contender>& first = *leaders_;
  if (const auto found = std::ranges::find_if(first, takes); found != first.end()) return &*found;
  for (const Contender& each : untuned()) {
    const auto is_it = [&](const Contender& leader) { return is_same(leader.candidate, each.candidate); };
    if (std::ranges::none_of(first, is_it) && takes(each)) return &each;
  }
  return nullptr;
}

const std::vector<Contender>& Selector::ranked() {
  const std::vector<Contender>& all = untuned();
  if (notes_ == nullptr) return all;
  for (const Family* family : families_) {
    if (!contenders_.contains(family) && admits(*family)) {
      refuse(family->info().name, "has no cost model, so it competes only in tuning");
    }
  }
  return all;
}

std::vector<Contender> Selector::searchable() {
  std::vector<Contender> all = gather(true);
  order(all, false);
  return all;
}

std::vector<Contender> Selector::specialised_forms(std::span<const Contender> contenders) const {
  if (named_config_) return {};
  std::vector<Contender> forms;
  for (const Contender& contender : contenders) {
    if (std::optional<Contender> baked = specialised_form(contender)) forms.push_back(*std::move(baked));
  }
  return forms;
}

std::string Selector::scope() {
  std::string text = fmt::format("{} {} {:d}{:d}{:d}{:d} {} {}", options_.kernel, options_.workspace_limit,
                                 options_.allow_nondeterministic, options_.allow_narrow_accumulator,
                                 options_.allow_unstable, options_.strict_nonfinite, course_of(options_),
                                 options_.kernel_set ? options_.kernel_set->to_json() : "");
  // Databases store the digest, so a further option may change the text only where it is set.
  if (options_.allow_dropped_nan) text += " drops_nan";
  for (const Family* family : families_) {
    if (admits(*family)) text += fmt::format(" {}={}", family->info().name, family->version());
  }
  return digest(text);
}

Source Selector::source() const {
  if (named_config_) return Source::named;
  return options_.select == Select::priority ? Source::priority : Source::heuristic;
}

void Selector::fail_unserved(const std::vector<Refusal>& failures) const {
  constexpr std::size_t most_reasons = 8;
  // The families that the caller has left out must not crowd out those that were asked for.
  std::vector<Refusal> refusals = refusals_;
  std::ranges::stable_partition(refusals, [](const Refusal& each) { return !each.reason.ends_with(left_out); });
  std::vector<std::string> reasons;
  for (const auto* list : {&failures, &std::as_const(refusals)}) {
    for (const auto& [name, reason] : *list) {
      if (reasons.size() < most_reasons) reasons.push_back(fmt::format("{}: {}", name, reason));
    }
  }
  if (reasons.empty()) reasons.emplace_back("no candidate is left");
  fail(ErrorCode::unsupported, "{}: no eligible kernel on {} ({})", task_.problem().operation(),
       task_.processor()->id(), fmt::join(reasons, "; "));
}

}  // namespace strop::detail
