#include "dispatch/dispatcher.hpp"

#include <algorithm>

#include "operations/list.hpp"
#include "problem/fail.hpp"
#include "runtime/parallel.hpp"
#include "search/search.hpp"

namespace strop::detail {
namespace {

/// The choice that a plan would try to build first.
std::optional<std::pair<Contender, Source>> first_choice(const MeasuredChoice& measured, Selector& selector) {
  if (const Contender* contender = measured.contender()) return std::pair(*contender, measured.source());
  const Contender* first =
      selector.find_untuned([&](const Contender& each) { return measured.failure_of(each).empty(); });
  return first != nullptr ? std::optional(std::pair(*first, selector.source())) : std::nullopt;
}

}  // namespace

Dispatcher::Dispatcher(std::shared_ptr<Library> library, std::shared_ptr<const Processor> processor,
                       std::size_t cache_size)
    : library_(std::move(library)),
      processor_(std::move(processor)),
      cache_(cache_size),
      probation_(library_->settings, library_->families),
      tuner_(library_->settings, processor_, library_->families, library_->database) {
  for (const Family& family : library_->families) {
    if (family.info().platform == processor_->target().platform) families_.push_back(&family);
  }
}

const Family& Dispatcher::reference(const Problem& problem) const {
  return reference_for(problem, processor_->target().platform, library_->families);
}

const Family* Dispatcher::family_for(std::string_view operation) const {
  const auto found = std::ranges::find_if(
      families_, [&](const Family* family) { return std::ranges::count(family->info().operations, operation) != 0; });
  return found != families_.end() ? *found : nullptr;
}

MeasuredChoice Dispatcher::measured(const Task& task, const PlanOptions& options, Selector& selector) {
  return {library_->database, task, families_, options, selector};
}

std::shared_ptr<const Choice> Dispatcher::choose(const Task& task, const PlanOptions& options, Selector& selector) {
  // A kernel that cannot be built, or whose workspace proves too large, yields to the next. Looking into the compile
  // cache is cheap, so without a compiler every one gets its turn.
  const std::size_t patience = library_->settings->never_compile ? std::numeric_limits<std::size_t>::max() : 16;
  const auto runs = library_->recorder ? library_->recorder->note(task.problem()) : nullptr;
  std::vector<Refusal> failures;
  const auto build = [&](Contender contender, Source source) -> std::shared_ptr<const Choice> {
    try {
      const Config& config = contender.candidate.config;
      auto kernel = probation_.load(*contender.family, task, config, contender.family->compile(task, config));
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

  const MeasuredChoice known = measured(task, options, selector);
  if (const Contender* contender = known.contender()) {
    if (auto choice = build(*contender, known.source())) return choice;
  }
  std::shared_ptr<const Choice> choice;
  selector.find_untuned([&](const Contender& contender) {
    if (std::string reason = known.failure_of(contender); !reason.empty()) {
      failures.push_back({contender.candidate.name(), std::move(reason)});
    } else {
      choice = build(contender, selector.source());
    }
    return choice != nullptr || failures.size() >= patience;
  });
  if (!choice) selector.fail_unserved(failures);
  return choice;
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
      !is_searched(library_->database, {problem, processor_->target()}, selector.scope(), options)) {
    if (processor_->is_capturing(options.stream) ||
        !tuner_.try_search(problem.operation(), [&] { tune(task, options, selector); })) {
      final = false;
    }
  }
  std::shared_ptr<const Choice> choice = choose(task, options, selector);
  library_->settings->log.write(
      LogLevel::debug, fmt::format("{}: {} by {}", problem.key(), choice->candidate.name(), name_of(choice->source)));
  if (final) cache_.insert(problem, options, choice);
  return {problem, std::move(choice)};
}

Plan Dispatcher::plan(const Front& front, const PlanOptions& options) {
  if (options.heuristic) return plan(make_problem(Description::of(front)), options);
  if (std::optional<Plan> cached = cache_.find(front, options)) return *std::move(cached);
  Plan made = plan(make_problem(Description::of(front)), options);
  cache_.label(front, made.problem(), options);
  return made;
}

Explanation Dispatcher::explain(const Problem& problem, const PlanOptions& options) {
  Explanation explanation;
  const Task task(processor_, problem);
  Selector selector(task, families_, options, &explanation);
  const MeasuredChoice known = measured(task, options, selector);
  const Contender* chosen = known.contender();
  explanation.notes = known.notes();
  std::vector<Contender> ranking = chosen != nullptr ? selector.searchable() : selector.ranked();
  if (chosen != nullptr) {
    // Of the specialised forms, only those that a search has tried are worth listing.
    for (Contender& baked : selector.specialised_forms(ranking)) {
      if (is_same(baked.candidate, chosen->candidate) || known.record_of(baked) != nullptr)
        ranking.push_back(std::move(baked));
    }
  }
  explanation.source = chosen != nullptr ? known.source() : selector.source();
  for (Contender& contender : ranking) {
    if (std::string reason = known.failure_of(contender); !reason.empty()) {
      explanation.refusals.push_back({contender.candidate.name(), std::move(reason)});
      continue;
    }
    const Record* record = known.record_of(contender);
    const bool timed = record != nullptr && record->measurement.ok();
    explanation.ranking.push_back(
        {std::move(contender.candidate), timed ? std::optional(record->measurement.us) : std::nullopt});
  }
  if (chosen != nullptr) {
    std::ranges::stable_sort(explanation.ranking, {}, [&](const Ranked& ranked) {
      return std::tuple(!is_same(ranked.candidate, chosen->candidate), !ranked.measured_us, ranked.measured_us);
    });
  }
  return explanation;
}

std::optional<std::pair<Candidate, Source>> Dispatcher::foresee(const Problem& problem, const PlanOptions& options) {
  const Task task(processor_, problem);
  Selector selector(task, families_, options);
  const auto choice = first_choice(measured(task, options, selector), selector);
  return choice ? std::optional(std::pair(choice->first.candidate, choice->second)) : std::nullopt;
}

std::vector<Candidate> Dispatcher::compile(const Problem& problem, const PlanOptions& options) {
  validate(options.budget);
  const Task task(processor_, problem);
  Selector selector(task, families_, options);
  MeasuredChoice known = measured(task, options, selector);
  std::vector<Contender> wanted;
  if (options.select == Select::tune) {
    wanted = shortlist(known.search_order(), options);
  } else if (auto choice = first_choice(known, selector)) {
    wanted = {std::move(choice->first)};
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
  MeasuredChoice before = measured(task, options, selector);
  const std::vector<Contender> contenders = before.search_order();
  if (contenders.empty()) selector.fail_unserved({});
  const std::vector<Contender> baked = selector.specialised_forms(contenders);
  const std::string& trusted = reference(task.problem()).info().name;
  Tuning tuning = tuner_.tune({.subject = {task.problem(), processor_->target()},
                               .scope = options.heuristic ? "" : timed_scope(selector.scope(), options),
                               .experiment = {Description::of(task.problem()), {trusted, trusted}},
                               .sets = candidate_sets(contenders),
                               .specialised = candidate_sets(baked)},
                              options, deadline);
  before.note_search(tuning);
  cache_.erase(task.problem());
  return tuning;
}

}  // namespace strop::detail
