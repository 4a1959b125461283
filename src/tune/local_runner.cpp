#include "tune/local_runner.hpp"

#include "check/operation_bench.hpp"
#include "check/timing.hpp"
#include "problem/fail.hpp"
#include "runtime/parallel.hpp"
#include "store/tables.hpp"
#include "tune/user_bench.hpp"

namespace strop::detail {
namespace {

/// A kernel this quick gets one proper sample even when the time is up.
constexpr double brief_us = 50'000;

/// A first run is cold and alone, so it gets some slack before it condemns a candidate.
bool hopeless(double first_us, double best_us) { return first_us > 4 * best_us + 100; }

/// Some faults, such as a GPU's illegal address, fail every later call of the process.
bool is_lost(const Processor& processor) try {
  processor.synchronize(nullptr);
  processor.release(processor.allocate(1));
  return false;
} catch (const Error& error) {
  return error.code() != ErrorCode::out_of_memory;
}

}  // namespace

void fail_reference(const Trial& reference, ErrorCode code, std::string_view reason) {
  fail(code, "the reference, {}, fails: {}", reference.name, reason);
}

LocalRunner::LocalRunner(std::shared_ptr<const Processor> processor, std::span<const Family> families,
                         Experiment experiment, std::function<void()> pulse)
    : processor_(std::move(processor)),
      families_(families),
      experiment_(std::move(experiment)),
      pulse_(std::move(pulse)) {}

const Family& LocalRunner::family(const std::string& name) const {
  const auto found = std::ranges::find(families_, name, [](const Family& each) { return each.info().name; });
  if (found == families_.end()) fail(ErrorCode::unsupported, "no plug-in offers the family {}", name);
  return *found;
}

Workbench& LocalRunner::bench(const Deadline& deadline) {
  if (bench_) return *bench_;
  const Trial& reference = experiment_.reference;
  if (!experiment_.is_users()) {
    const Deadline share(deadline.remaining() / 2);
    bench_ = std::make_unique<OperationBench>(processor_, problem_of(experiment_.problem), family(reference.family),
                                              nullptr, [&] { return proceed(share); });
  } else if (reference.name.empty()) {
    bench_ = std::make_unique<UserBench>(processor_, experiment_, nullptr);
  } else {
    const Built& trusted = built(reference, built_[reference.name]);
    if (!trusted.kernel) fail_reference(reference, ErrorCode::compile_failed, trusted.error);
    try {
      bench_ = std::make_unique<UserBench>(processor_, experiment_, trusted.kernel.get());
    } catch (const Error& error) {
      fail_reference(reference, error.code(), error.what());
    }
  }
  return *bench_;
}

const LocalRunner::Built& LocalRunner::built(const Trial& trial, Built& slot) const {
  if (slot.kernel || !slot.error.empty()) return slot;
  try {
    const Task task(processor_, experiment_.problem_for(trial));
    slot.kernel = family(trial.family).build(task, Config::parse(trial.config));
  } catch (const Error& error) {
    slot.error = error.what();
  }
  return slot;
}

bool LocalRunner::proceed(const Deadline& deadline) const {
  if (pulse_) pulse_();
  return !deadline.passed();
}

void LocalRunner::build(std::span<const Trial> trials, const Deadline& deadline) {
  for (const Trial& trial : trials) built_.try_emplace(trial.name);
  for_each_index(trials.size(), [&](std::size_t index) {
    if (proceed(deadline)) built(trials[index], built_.at(trials[index].name));
  });
}

Measurement LocalRunner::run(const Kernel& kernel, double best_us, const Deadline& deadline) {
  Workbench& data = bench(deadline);
  Measurement result;
  try {
    result = data.check(kernel);
    const bool affordable = proceed(deadline) || result.us < brief_us;
    if (result.ok() && affordable && !hopeless(result.us, best_us)) {
      time_alternately({{{&data, &kernel, &result}}}, search_effort, [&] { return proceed(deadline); });
    }
  } catch (const Error& error) {
    // A kernel that asks for no memory is not to blame for the lack of it.
    if (error.code() == ErrorCode::out_of_memory && kernel.workspace_bytes() == 0) throw;
    result = {.outcome = Outcome::run_failed, .reason = error.what()};
    if (is_lost(*processor_))
      result = {.outcome = Outcome::crashed, .reason = "poisons the device's context: " + result.reason};
  }
  // A stray write may have reached the reference's result, or anything else.
  if (result.outcome == Outcome::out_of_bounds || result.outcome == Outcome::crashed) bench_.reset();
  return result;
}

std::optional<Measurement> LocalRunner::measure(const Trial& trial, double best_us, const Deadline& deadline,
                                                bool /*needed*/) {
  bench(deadline);  // A reference that fails ends the search, even if nothing else builds.
  const Built& made = built(trial, built_[trial.name]);
  Measurement result{.outcome = Outcome::build_failed, .reason = made.error};
  if (made.kernel) result = run(*made.kernel, best_us, deadline);
  result.kernel = trial.name;
  // Only what may be wanted again stays loaded.
  const bool promising = result.ok() && result.us <= finalist_factor * best_us;
  if (!promising && trial.name != experiment_.reference.name) built_.erase(trial.name);
  return result;
}

std::optional<std::vector<Measurement>> LocalRunner::compare(std::span<const Trial> trials,
                                                             std::vector<Measurement> earlier,
                                                             const Deadline& deadline) {
  build(trials, Deadline());
  std::vector<Timed> kernels;
  for (std::size_t index = 0; index < trials.size(); ++index) {
    const Kernel* kernel = built_.at(trials[index].name).kernel.get();
    if (kernel == nullptr) return std::nullopt;
    kernels.push_back({&bench(deadline), kernel, &earlier[index]});
  }
  try {
    time_alternately(kernels, final_effort, [&] { return proceed(deadline); });
    return earlier;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace strop::detail
