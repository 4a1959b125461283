#include "tune/worker/isolated_runner.hpp"

#include "tune/local_runner.hpp"

namespace strop::detail {
namespace {

/// A compiler gets this many timeouts.
constexpr double build_timeouts = 12;
constexpr double slowest_copy_bytes_per_second = 1e8;

}  // namespace

IsolatedRunner::IsolatedRunner(Worker& worker, Experiment experiment, std::function<void()> pulse)
    : worker_(worker), experiment_(std::move(experiment)) {
  worker_.while_waiting(std::move(pulse));
}

IsolatedRunner::~IsolatedRunner() {
  worker_.while_waiting({});
  try {
    if (begun_ && worker_.running()) worker_.call(Message(Topic::end), build_timeouts * worker_.timeout_seconds());
  } catch (...) {
    worker_.stop();
  }
}

// A request may overrun the budget by about what a new worker would cost.
Deadline IsolatedRunner::with_grace(const Deadline& deadline) const {
  return Deadline(std::max(deadline.remaining(), 0.0) + (worker_.runs_on_host() ? 0.5 : 3));
}

void IsolatedRunner::begin() {
  if (begun_ && worker_.running()) return;
  patience_.reset();
  built_.clear();
  // A worker that has been idle may have been killed meanwhile, which is no trial's fault.
  for (bool fresh = !worker_.running();; fresh = true) {
    worker_.start();
    try {
      worker_.call(Message(Topic::begin, experiment_), infinity);
      begun_ = true;
      return;
    } catch (const Worker::Lost& lost) {
      if (fresh) fail(ErrorCode::device_failed, "the tuning worker {}", lost.reason);
    }
  }
}

void IsolatedRunner::set_up(const Deadline& deadline) {
  begin();
  if (patience_) return;
  const Trial& reference = experiment_.reference;
  const double timeout = worker_.timeout_seconds();
  try {
    if (experiment_.is_users() && !reference.name.empty()) request_build({&reference, 1}, Deadline());
    // An operation's reference is trusted to end, however long it takes.
    const double copying = problem_of(experiment_.problem).least_bytes() / slowest_copy_bytes_per_second;
    const Deadline clock;
    worker_.call(Message(Topic::set_up, deadline.remaining()), experiment_.is_users() ? timeout + copying : infinity);
    patience_ = timeout + 2 * clock.elapsed();
  } catch (const Worker::Lost& lost) {
    fail_reference(reference, ErrorCode::device_failed, "it " + lost.reason);
  }
}

void IsolatedRunner::request_build(std::span<const Trial> trials, const Deadline& deadline) {
  // A family's build that is under way is left to finish, since it may be loading a library that the next one needs.
  worker_.call(Message(Topic::build, trials, deadline.remaining()), build_timeouts * worker_.timeout_seconds(),
               experiment_.is_users() ? with_grace(deadline) : Deadline());
  for (const Trial& trial : trials) {
    if (!deadline.passed()) built_.insert(trial.name);
  }
}

void IsolatedRunner::build(std::span<const Trial> trials, const Deadline& deadline) {
  begin();
  try {
    request_build(trials, deadline);
  } catch (const Worker::Lost&) {
    return;  // Each is built again when it is measured, which finds the culprit.
  }
}

std::optional<Measurement> IsolatedRunner::measure(const Trial& trial, double best_us, const Deadline& deadline,
                                                   bool needed) {
  set_up(deadline);
  const Deadline limit = needed ? Deadline() : deadline;
  std::string_view phase = "its build ";
  try {
    if (!built_.contains(trial.name)) request_build({&trial, 1}, limit);
    built_.erase(trial.name);
    if (limit.passed()) return std::nullopt;
    phase = "";
    const Message request(Topic::measure, trial, best_us, deadline.remaining());
    auto result = worker_.call(request, patience_.value(), with_grace(limit)).take<Measurement>();
    if (result.outcome == Outcome::out_of_bounds) patience_.reset();
    if (result.outcome == Outcome::crashed || (result.outcome == Outcome::out_of_bounds && worker_.runs_on_host())) {
      worker_.stop();
    }
    return result;
  } catch (const Worker::Lost& lost) {
    if (lost.outcome == Outcome::timed_out && limit.passed()) return std::nullopt;
    return Measurement{trial.name, lost.outcome, std::string(phase) + lost.reason};
  }
}

std::optional<std::vector<Measurement>> IsolatedRunner::compare(std::span<const Trial> trials,
                                                                std::vector<Measurement> earlier,
                                                                const Deadline& deadline) {
  set_up(deadline);
  try {
    request_build(trials, deadline);
    const Message request(Topic::compare, trials, earlier, deadline.remaining());
    auto results = worker_.call(request, patience_.value(), with_grace(deadline)).take<std::vector<Measurement>>();
    if (!results.empty()) return results;
    worker_.stop();  // Its device may be lost.
    return std::nullopt;
  } catch (const Worker::Lost&) {
    return std::nullopt;
  }
}

}  // namespace strop::detail
