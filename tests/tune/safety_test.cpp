// Deliberately broken kernels, on each device.
#include <csignal>

#include "tune/helpers.hpp"

namespace strop::test {
namespace {

/// As in kernels/faulty.c.
enum Fault : std::int64_t { none, wrong, overrun, underrun, scribble, crash, poison, hang, syntax, chatter };

class Safety : public DeviceTest {
 protected:
  bool on_cpu() const { return device().target().platform == "cpu"; }

  /// The first fault is the default, and so the reference. An exhaustive search takes them in this order.
  KernelSpec spec(const std::vector<std::int64_t>& faults) const {
    return {.source = tune_file(on_cpu() ? "kernels/faulty.c" : "kernels/faulty.cu"),
            .parameters = {{"fault", {faults.begin(), faults.end()}, faults.front()}},
            .problem_size = {"1000"},
            .launches = {{.kernel_name = "doubled"}},
            .arguments = {{.name = "y", .size = "n", .output = true},
                          {.name = "x", .size = "n"},
                          {.name = "n", .type = "int", .value = "1000"}}};
  }

  /// It notes each worker that it starts.
  Device isolated(std::optional<double> timeout_seconds = std::nullopt) {
    Context::Options options = sandbox().options();
    options.isolate = true;
    options.timeout_seconds = timeout_seconds;
    options.log_level = LogLevel::info;
    options.log = [this](LogLevel /*level*/, std::string_view text) {
      if (text.starts_with("started a tuning worker"))
        workers_.push_back(std::stoi(std::string(text.substr(text.rfind(' ')))));
    };
    return Context(options).device(GetParam());
  }

  const std::vector<pid_t>& workers() const { return workers_; }

  static void expect(const Tuning& tuning, std::int64_t fault, Outcome outcome, std::string_view words = "") {
    const Measurement& result = result_of(tuning, "doubled:fault=" + std::to_string(fault));
    EXPECT_EQ(name_of(result.outcome), name_of(outcome)) << result.kernel << ": " << result.reason;
    EXPECT_WORDS(result.reason, words);
  }

 private:
  std::vector<pid_t> workers_;
};

TEST_P(Safety, WrongResultsAndStrayWritesAreRecordedAndHarmNoOther) {
  const KernelSpec faulty = spec({none, wrong, overrun, underrun, scribble, syntax, 20});
  const Tuning tuning = device().tune(faulty);
  expect(tuning, wrong, Outcome::wrong_result, "y[999]");
  expect(tuning, overrun, Outcome::out_of_bounds, "outside y");
  expect(tuning, underrun, Outcome::out_of_bounds, "outside y");
  expect(tuning, scribble, Outcome::out_of_bounds, "x, which is an input");
  expect(tuning, syntax, Outcome::build_failed, "this config does not compile");
  expect(tuning, 20, Outcome::ok);
  EXPECT_EQ(tuning.evaluations, 7U);
  EXPECT_THAT(device().plan(faulty).candidate().config.integer("fault"), testing::AnyOf(none, 20));
}

TEST_P(Safety, ACrashOrAPoisonedContextCostsOneCandidateAndOneWorker) {
  const KernelSpec faulty = spec({none, crash, poison, wrong, 20});
  const Device tuner = isolated();
  const Tuning tuning = tuner.tune(faulty);
  // A sanitizer turns the signal into an exit status.
  expect(tuning, crash, Outcome::crashed, on_cpu() ? "ends its process" : "poisons the device's context");
  expect(tuning, poison, Outcome::crashed, on_cpu() ? "exit status 0" : "illegal memory access");
  expect(tuning, wrong, Outcome::wrong_result);
  expect(tuning, 20, Outcome::ok);
  EXPECT_EQ(workers().size(), 3U);
  EXPECT_EQ(tuner.tune(faulty).evaluations, 0U);
  EXPECT_EQ(workers().size(), 3U);
}

TEST_P(Safety, AHangIsKilledAndTheSearchGoesOn) {
  const Tuning tuning = isolated(on_cpu() && !low_effort() ? 1 : 3).tune(spec({none, hang, 20}));
  expect(tuning, hang, Outcome::timed_out, "does not finish");
  expect(tuning, 20, Outcome::ok);
  ASSERT_EQ(workers().size(), 2U);
  EXPECT_NE(kill(workers().front(), 0), 0);
}

TEST_P(Safety, OneWorkerServesSearchAfterSearch) {
  {
    const Device tuner = isolated();
    for (const std::int64_t m : {64, 256}) {
      const Gemm gemm{.a = row_major(f16, {m, 128}), .b = column_major(f16, {128, 256})};
      const Tuning tuning = tuner.tune(gemm, {.budget = {.evaluations = 3}});
      ASSERT_GE(tuning.evaluations, 3U);
      for (const Measurement& result : tuning.measurements) {
        EXPECT_TRUE(result.ok() || result.outcome == Outcome::build_failed) << result.kernel << ": " << result.reason;
      }
      const Plan plan = tuner.plan(gemm);
      EXPECT_EQ(plan.candidate().name(), tuning.measurements.front().kernel);
      EXPECT_TRUE(tuner.verify(plan).ok());
    }
    expect(tuner.tune(spec({none})), none, Outcome::ok);
  }
  ASSERT_EQ(workers().size(), 1U);
  EXPECT_NE(kill(workers().front(), 0), 0) << "the worker outlives its context";
}

INSTANTIATE_TEST_SUITE_P(, Safety, testing::Values("cpu", "cuda:0"), platform_name);

/// What does not depend on the device.
class Worker : public Safety {};

TEST_P(Worker, TheTimeBudgetCutsAHangShortWithoutBlame) {
  const Device tuner = isolated(1000);
  tuner.tune(spec({none}));
  const Tuning tuning = tuner.tune(spec({none, hang}), {.budget = {.seconds = 0.5}});
  ASSERT_EQ(tuning.measurements.size(), 1U);
  expect(tuning, none, Outcome::ok);
}

TEST_P(Worker, OneThatWasKilledWhileIdleIsReplacedWithoutBlame) {
  const Device tuner = isolated();
  tuner.tune(spec({none}));
  ASSERT_EQ(kill(workers().at(0), SIGKILL), 0);
  expect(tuner.tune(spec({none, 20})), 20, Outcome::ok);
  EXPECT_EQ(workers().size(), 2U);
}

TEST_P(Worker, ABrokenReferenceIsAnErrorThatNamesIt) {
  const Device tuner = isolated();
  EXPECT_ERROR(tuner.tune(spec({poison, none})), device_failed, "the reference, doubled:fault=6", "exit status 0");
  EXPECT_ERROR(tuner.tune(spec({overrun, none})), device_failed, "the reference", "outside y");
  EXPECT_ERROR(tuner.tune(spec({syntax, none})), compile_failed, "the reference", "does not compile");
  EXPECT_FALSE(std::filesystem::exists(sandbox().database()));
}

TEST_P(Worker, AKernelsOutputStaysOutOfTheJson) {
  const std::string text = R"({"kernel_name": "doubled", "tune_params": {"fault": [0, 9, 5]}, "kernel_source": ")" +
                           tune_file("kernels/faulty.c").string() +
                           R"(", "arguments": [{"name": "y", "type": "float", "size": 100000, "output": true},
                           {"name": "x", "type": "float", "size": 100000}, {"name": "n", "type": "int", "value": 100000}]})";
  const Finished run = run_strop(sandbox(), "search --json", {sandbox().directory().write("spec.json", text)});
  EXPECT_EQ(run.status, 0) << run;
  EXPECT_WORDS(run.err, "a kernel's own output");
  EXPECT_WORDS(run.out, R"("outcome": "crashed")");
  EXPECT_THAT(run.out, testing::StartsWith("{"));
}

INSTANTIATE_TEST_SUITE_P(, Worker, testing::Values("cpu"), platform_name);

}  // namespace
}  // namespace strop::test
