#include "dispatch/dispatcher.hpp"

#include <algorithm>

#include "problem/fail.hpp"
#include "runtime/parallel.hpp"
#include "tune/search.hpp"

namespace strop::detail {
namespace {

bool heeds_database(const PlanOptions& options) {
  return (options.select == Select::automatic || options.select == Select::tune) &&
         options.kernel.find(':') == std::string::npos;
}

bool is_same(const Candidate& one, const Candidate& other) {
  return one.family == other.family && one.config == other.config;
}

/// The current record of this contender, or null.
const Record* record_of(const Contender& contender, std::span<const Record> records) {
  if (records.empty()) return nullptr;
  const std::string name = contender.candidate.name();
  const auto found = std::ranges::find_if(records, [&](const Record& record) {
    return record.measurement.kernel == name && record.version == contender.family->version();
  });
  return found == records.end() ? nullptr : &*found;
}

/// Why a contender that was once caught misbehaving is never chosen; empty if it was not.
std::string conviction(const Contender& contender, std::span<const Record> records) {
  const Record* record = record_of(contender, records);
  if (record == nullptr || record->measurement.ok() || record->measurement.outcome == Outcome::build_failed) return {};
  return "failed in tuning: " + record->measurement.reason;
}

}  // namespace

Dispatcher::Dispatcher(std::shared_ptr<Library> library, std::shared_ptr<const Processor> processor,
                       std::size_t cache_size)
    : library_(std::move(library)),
      processor_(std::move(processor)),
      cache_(cache_size),
      tuner_(library_->settings, processor_, library_->families, library_->database) {
  for (const Family& family : library_->families) {
    if (family.info().platform == processor_->target().platform) families_.push_back(&family);
  }
}

const Family& Dispatcher::reference(const Problem& problem) const {
  for (const Family* family : families_) {
    if (family->is_reference() && std::ranges::count(family->info().operations, problem.operation()) != 0)
      return *family;
  }
  fail(ErrorCode::unsupported, "{}: {} has no reference to check a kernel against", problem.operation(),
       processor_->id());
}

const Family* Dispatcher::family_for(std::string_view operation) const {
  const auto found = std::ranges::find_if(
      families_, [&](const Family* family) { return std::ranges::count(family->info().operations, operation) != 0; });
  return found != families_.end() ? *found : nullptr;
}

std::vector<Record> Dispatcher::records(const Problem& problem, const PlanOptions& options) {
  return heeds_database(options) ? library_->database.records({problem, processor_->target()}) : std::vector<Record>{};
}

std::optional<Contender> Dispatcher::borrowed(const Problem& problem, const PlanOptions& options, Selector& selector,
                                              std::span<const Record> known) {
  if (!heeds_database(options) || options.heuristic) return std::nullopt;
  for (const Subject& lender : library_->database.lenders({problem, processor_->target()})) {
    std::optional<Contender> contender = selector.borrowed(library_->database.records(lender), lender.problem);
    if (contender) return conviction(*contender, known).empty() ? contender : std::nullopt;
  }
  return std::nullopt;
}

std::shared_ptr<const Choice> Dispatcher::choose(const Task& task, const PlanOptions& options, Selector& selector) {
  // A kernel that cannot be built, or whose workspace proves too large, yields to the next. Looking into the compile
  // cache is cheap, so without a compiler every one gets its turn.
  const std::size_t patience = library_->settings->never_compile ? std::numeric_limits<std::size_t>::max() : 16;
  const auto runs = library_->recorder ? library_->recorder->note(task.problem()) : nullptr;
  std::vector<Refusal> failures;
  const auto build = [&](Contender contender, Source source) -> std::shared_ptr<const Choice> {
    try {
      auto kernel = contender.family->build(task, contender.candidate.config);
      contender.candidate.estimate.workspace_bytes = kernel->workspace_bytes();
      const std::string objection = selector.objection(contender.candidate);
      if (!objection.empty()) throw Error(ErrorCode::unsupported, objection);
      auto choice = std::make_shared<Choice>(task.problem(), std::move(contender.candidate), source, std::move(kernel));
      choice->runs = runs;
      return choice;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported && error.code() != ErrorCode::compile_failed) throw;
      failures.push_back({contender.candidate.name(), error.what()});
      const LogLevel level = error.code() == ErrorCode::unsupported ? LogLevel::info : LogLevel::warning;
      library_->settings->log.write(level, fmt::format("passed over {}: {}", failures.back().name, error.what()));
      return nullptr;
    }
  };

  const std::vector<Record> known = records(task.problem(), options);
  if (const std::optional<Contender> stored = selector.stored(known)) {
    if (auto choice = build(*stored, Source::database)) return choice;
  } else if (const std::optional<Contender> lent = borrowed(task.problem(), options, selector, known)) {
    if (auto choice = build(*lent, Source::heuristic)) return choice;
  }
  for (const Contender& contender : selector.ranked()) {
    if (failures.size() >= patience) break;
    if (std::string reason = conviction(contender, known); !reason.empty()) {
      failures.push_back({contender.candidate.name(), std::move(reason)});
    } else if (auto choice = build(contender, selector.source())) {
      return choice;
    }
  }
  selector.fail_unserved(failures);
}

Plan Dispatcher::plan(const Problem& problem, const PlanOptions& options) {
  if (!options.heuristic) {
    if (auto cached = cache_.find(problem, options)) return {problem, std::move(cached)};
  }
  processor_->require_device();
  const Task task(processor_, problem);
  Selector selector(task, families_, options);
  bool final = !options.heuristic;  // Two functions cannot be compared, so a caller's is asked every time.
  if (options.select == Select::tune &&
      !library_->database.searched({problem, processor_->target()}, selector.scope())) {
    if (processor_->is_capturing(options.stream)) {
      final = false;
    } else {
      tune(task, options, selector);
    }
  }
  std::shared_ptr<const Choice> choice = choose(task, options, selector);
  library_->settings->log.write(
      LogLevel::debug, fmt::format("{}: {} by {}", problem.key(), choice->candidate.name(), name_of(choice->source)));
  if (final) cache_.insert(problem, options, choice);
  return {problem, std::move(choice)};
}

Explanation Dispatcher::explain(const Problem& problem, const PlanOptions& options) {
  Explanation explanation;
  const Task task(processor_, problem);
  Selector selector(task, families_, options, &explanation);
  const std::vector<Record> known = records(problem, options);
  const std::optional<Contender> stored = selector.stored(known);
  const std::optional<Contender> chosen = stored ? stored : borrowed(problem, options, selector, known);
  std::vector<Contender> ranking = chosen ? selector.searchable() : selector.ranked();
  if (chosen) {
    // Of the specialised forms, only those that a search has tried are worth listing.
    for (Contender& baked : selector.specialised_forms(ranking)) {
      if (is_same(baked.candidate, chosen->candidate) || record_of(baked, known) != nullptr)
        ranking.push_back(std::move(baked));
    }
  }
  explanation.source = stored ? Source::database : selector.source();
  for (Contender& contender : ranking) {
    if (std::string reason = conviction(contender, known); !reason.empty()) {
      explanation.refusals.push_back({contender.candidate.name(), std::move(reason)});
      continue;
    }
    const Record* record = record_of(contender, known);
    const bool timed = record != nullptr && record->measurement.ok();
    explanation.ranking.push_back(
        {std::move(contender.candidate), timed ? std::optional(record->measurement.us) : std::nullopt});
  }
  if (chosen) {
    std::ranges::stable_sort(explanation.ranking, {}, [&](const Ranked& ranked) {
      return std::tuple(!is_same(ranked.candidate, chosen->candidate), !ranked.measured_us, ranked.measured_us);
    });
  }
  return explanation;
}

std::vector<Candidate> Dispatcher::compile(const Problem& problem, const PlanOptions& options) {
  validate(options.budget);
  const Task task(processor_, problem);
  Selector selector(task, families_, options);
  const std::vector<Record> known = records(problem, options);
  std::vector<Contender> wanted;
  if (options.select == Select::tune) {
    wanted = shortlist(selector.searchable(), options);
  } else if (std::optional<Contender> stored = selector.stored(known)) {
    wanted = {*std::move(stored)};
  } else if (std::optional<Contender> lent = borrowed(problem, options, selector, known)) {
    wanted = {*std::move(lent)};
  } else if (std::vector<Contender> ranked = selector.ranked(); !ranked.empty()) {
    wanted = {std::move(ranked.front())};
  }
  if (wanted.empty()) selector.fail_unserved({});
  for_each_index(wanted.size(),
                 [&](std::size_t index) { wanted[index].family->compile(task, wanted[index].candidate.config); });
  std::vector<Candidate> candidates;
  candidates.reserve(wanted.size());
  for (Contender& contender : wanted) candidates.push_back(std::move(contender.candidate));
  return candidates;
}

Tuning Dispatcher::tune(const Problem& problem, const PlanOptions& options) {
  processor_->require_device();
  if (processor_->is_capturing(options.stream)) {
    reject("{}: the stream is being captured, and nothing can be timed until that ends", problem.operation());
  }
  const Task task(processor_, problem);
  Selector selector(task, families_, options);
  return tune(task, options, selector);
}

Tuning Dispatcher::tune(const Task& task, const PlanOptions& options, Selector& selector) {
  validate(options.budget);
  const Deadline deadline(options.budget.seconds);
  const std::vector<Contender> contenders = selector.searchable();
  if (contenders.empty()) selector.fail_unserved({});
  const std::vector<Contender> baked = selector.specialised_forms(contenders);
  const std::string& trusted = reference(task.problem()).info().name;
  Tuning tuning = tuner_.tune({.subject = {task.problem(), processor_->target()},
                               .scope = options.heuristic ? "" : selector.scope(),
                               .experiment = {PlainProblem::of(task.problem()), {trusted, trusted}},
                               .fields = fields_of(contenders),
                               .specialised = fields_of(baked)},
                              options, deadline);
  cache_.erase(task.problem());
  return tuning;
}

}  // namespace strop::detail
