// Tunes and plans users' own kernels.
#include "dispatch/dispatcher.hpp"
#include "problem/fail.hpp"
#include "runtime/digest.hpp"
#include "search/search.hpp"
#include "tune/user_kernel.hpp"

namespace strop {
namespace {

using namespace detail;

const Family& builder_of(const KernelSpec& spec, const Dispatcher& dispatcher) {
  const Processor& processor = *dispatcher.processor();
  const Family* family = dispatcher.family_for(user_operation);
  if (spec.platform() != processor.target().platform || family == nullptr) {
    fail(ErrorCode::unsupported, "{} needs a {} device, not {}", spec.source.string(), spec.platform(), processor.id());
  }
  return *family;
}

std::string scope_of(const CandidateSet& set, const PlanOptions& options) {
  const Grid& grid = set.space.grid();
  std::string text = set.version + course_of(options);
  for (const Parameter& parameter : grid.parameters) {
    for (const Config::Value& value : parameter.values) text += " " + parameter.name + Config::to_string(value);
  }
  text.append(reinterpret_cast<const char*>(grid.cells.data()), grid.cells.size() * sizeof(Grid::Cell));
  return digest(text);
}

Tuning run_search(Dispatcher& dispatcher, const UserKernel& kernel, const PlanOptions& options,
                  const Deadline& deadline) {
  validate(options.budget);
  dispatcher.processor()->require_device();
  const CandidateSet set = kernel.set();
  return dispatcher.tuner().tune({kernel.subject(),
                                  timed_scope(scope_of(set, options), options),
                                  kernel.experiment(),
                                  {set},
                                  {},
                                  set.steering.has_value()},
                                 options, deadline);
}

/// The best stored config that is still legal. One of another version serves until this one has been tuned.
std::optional<Point> stored_point(const CandidateSet& set, std::vector<Record> records) {
  const auto is_current = [&](const Record& record) { return record.version == set.version; };
  if (std::ranges::any_of(records, is_current)) {
    std::erase_if(records, std::not_fn(is_current));
  } else {
    std::ranges::stable_sort(records, std::greater{},
                             [](const Record& record) { return record.finalist ? record.tuned_at : 0; });
  }
  for (const Record& record : records) {
    if (!record.measurement.ok()) continue;
    if (const std::optional<Point> point = set.space.find(config_of(record.measurement.kernel))) return point;
  }
  return std::nullopt;
}

std::pair<Point, Source> choose(const UserKernel& kernel, const CandidateSet& set, const PlanOptions& options,
                                Database& database) {
  if (!options.kernel.empty()) {
    const std::optional<Point> named = set.space.find(config_of(options.kernel));
    if (!named || family_of(options.kernel) != set.family) {
      reject("'{}' is no candidate; one that there is, is '{}'", options.kernel, set.trial(0).name);
    }
    return {*named, Source::named};
  }
  const Point usual = set.space.default_index().value_or(kernel.reference());
  if (options.select != Select::automatic && options.select != Select::tune) return {usual, Source::heuristic};
  const std::vector<Record> records = database.records(kernel.subject());
  if (const std::optional<Point> stored = stored_point(set, records)) return {*stored, Source::database};
  for (const Record& record : records) {
    const Measurement& measured = record.measurement;
    if (record.version == set.version && !measured.ok() && measured.kernel == set.trial(usual).name) {
      fail(ErrorCode::unsupported, "no config has passed, and {} failed in tuning: {}", measured.kernel,
           measured.reason);
    }
  }
  return {usual, Source::heuristic};
}

}  // namespace

std::map<std::size_t, Measurement> detail::tune_script(const Device& device, const KernelSpec& spec,
                                                       const Script& script, const PlanOptions& options) {
  const Deadline deadline(options.budget.seconds);
  const UserKernel kernel(spec, device.target(), builder_of(spec, device.dispatcher()), &script);
  std::map<std::size_t, Measurement> results;
  for (const Measurement& each : run_search(device.dispatcher(), kernel, options, deadline).measurements) {
    if (const std::optional<Point> point = script.space.find(config_of(each.kernel))) results[*point] = each;
  }
  return results;
}

Plan detail::plan_script(const Device& device, const KernelSpec& spec, const Script& script) {
  const Family& family = builder_of(spec, device.dispatcher());
  const UserKernel kernel(spec, device.target(), family, &script);
  const Task task(device.dispatcher().processor(), kernel.outline().problem_for(kernel.set().trial(script.reference)));
  return {task.problem(),
          std::make_shared<Choice>(task.problem(), Candidate{spec.name}, Source::named, family.build(task, {}))};
}

Tuning Device::tune(const KernelSpec& spec, const PlanOptions& options) const {
  const Deadline deadline(options.budget.seconds);
  const UserKernel kernel(spec, target(), builder_of(spec, *dispatcher_));
  if (dispatcher_->processor()->is_capturing(options.stream)) {
    reject("{}: the stream is being captured, and nothing can be timed until that ends", spec.source.string());
  }
  return run_search(*dispatcher_, kernel, options, deadline);
}

Candidate Device::compile(const KernelSpec& spec, const PlanOptions& options) const {
  const Family& family = builder_of(spec, *dispatcher_);
  const UserKernel kernel(spec, target(), family);
  const CandidateSet set = kernel.set();
  const Point point = choose(kernel, set, options, dispatcher_->library().database).first;
  Candidate candidate{set.family, set.space.at(point)};
  family.compile(Task(dispatcher_->processor(), kernel.outline().problem_for(set.trial(point))), candidate.config);
  return candidate;
}

Plan Device::plan(const KernelSpec& spec, const PlanOptions& options) const {
  const Deadline deadline(options.budget.seconds);
  const Family& family = builder_of(spec, *dispatcher_);
  const UserKernel kernel(spec, target(), family);
  const CandidateSet set = kernel.set();
  Database& database = dispatcher_->library().database;
  if (options.select == Select::tune && options.kernel.empty() &&
      !is_searched(database, kernel.subject(), scope_of(set, options), options) &&
      !dispatcher_->processor()->is_capturing(options.stream)) {
    dispatcher_->tuner().try_search(set.family, [&] {
      const Tuning tuning = run_search(*dispatcher_, kernel, options, deadline);
      if (const Measurement& best = tuning.measurements.at(0); !best.ok()) {
        fail(ErrorCode::unsupported, "no config passed; {}: {}", best.kernel, best.reason);
      }
    });
  }
  const auto [point, source] = choose(kernel, set, options, database);
  const Task task(dispatcher_->processor(), kernel.outline().problem_for(set.trial(point)));
  Candidate candidate{set.family, set.space.at(point)};
  auto built = family.build(task, candidate.config);
  return {task.problem(), std::make_shared<Choice>(task.problem(), std::move(candidate), source, std::move(built))};
}

}  // namespace strop
