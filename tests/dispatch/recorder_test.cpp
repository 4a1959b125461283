#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "formats/workload.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class Recording : public testing::Test {
 protected:
  Context context(const std::filesystem::path& file) const {
    Context::Options options = sandbox.options();
    options.record = file;
    return Context(options);
  }

  static void multiply(const Context& context, std::int64_t rows, int runs) {
    const Plan plan = context.device("cpu").plan(Gemm{.a = {f32, {rows, 1}, {}, 4}, .b = {f32, {1, 1}, {}, 4}},
                                                 {.workspace_limit = 0});
    alignas(full_alignment) std::array<std::array<float, 64>, 2> data{};
    for (int run = 0; run < runs; ++run) plan.run({.a = data[0].data(), .b = data[0].data(), .d = data[1].data()});
  }

  /// By the rows of a.
  std::map<std::int64_t, std::int64_t> counts() const {
    std::map<std::int64_t, std::int64_t> all;
    for (const formats::Row& row : formats::read_workload({{file}}).rows())
      all[row.problem.tensor("a").shape[0]] = row.count;
    return all;
  }

  Sandbox sandbox;
  std::string file = sandbox.directory() / "recorded.json";
};

TEST_F(Recording, RecordThenTuneThenTheProgramHitsTheDatabase) {
  const Conv conv{.x = {f16, {2, 4, 6, 6}, {576, 1, 96, 16}, 8},
                  .w = constant(nhwc(f16, {8, 4, 3, 3})),
                  .padding = {1, 0},
                  .epilogue = {.scale = true, .activation = relu}};
  const ScopedVariable record("STROP_RECORD", file);
  const auto program = [&] { return sandbox.context().device("cpu").plan(conv).source(); };
  EXPECT_EQ(program(), Source::heuristic);
  const std::string recorded = sandbox.directory().read("recorded.json");
  const Finished tuned = run_strop(sandbox, "bench --tune --device cpu --budget 1", {file});
  EXPECT_EQ(tuned.status, 0) << tuned;
  EXPECT_EQ(sandbox.directory().read("recorded.json"), recorded);
  EXPECT_EQ(program(), Source::database);
}

TEST_F(Recording, HasEachProblemAtOnceAndItsRunsAtTheEnd) {
  {
    const Context recording = context(file);
    multiply(recording, 1, 0);
    multiply(recording, 2, 3);
    multiply(recording, 2, 4);
    EXPECT_EQ(counts(), (std::map<std::int64_t, std::int64_t>{{1, 1}, {2, 1}}));
  }
  multiply(context(file), 2, 10);
  EXPECT_EQ(counts(), (std::map<std::int64_t, std::int64_t>{{1, 1}, {2, 17}}));
  EXPECT_TRUE(nlohmann::json::accept(sandbox.directory().read("recorded.json")));
}

TEST_F(Recording, ForgetsAProblemThatNoPlanHasButNotItsRuns) {
  {
    const Context recording = context(file);
    const Device cpu = recording.device("cpu");
    const Plan kept = cpu.plan(Gemm{.a = {f32, {2, 0}}, .b = {f32, {0, 0}}});
    multiply(recording, 1, 3);
    for (std::int64_t rows = 100; rows < 5300; ++rows)  // More than the plan cache holds.
      cpu.plan(Gemm{.a = {f32, {rows, 1}}, .b = {f32, {1, 1}}}, {.kernel = "cpu_reference"});
    EXPECT_EQ(counts().at(1), 3) << "its runs are saved as it is forgotten";
    multiply(recording, 1, 4);
    for (int run = 0; run < 5; ++run) kept.run(Arguments{});
  }
  const std::map<std::int64_t, std::int64_t> all = counts();
  EXPECT_EQ(all.size(), 5202U);
  EXPECT_EQ(all.at(1), 7);
  EXPECT_EQ(all.at(2), 5);
}

TEST_F(Recording, ProcessesShareAFileAndNeedNotDestroyTheirContexts) {
  std::map<std::int64_t, std::int64_t> wanted{{64, 5}};
  for (std::int64_t rows = 1; rows <= 20; ++rows) wanted[rows] = 8;
  {
    const Context shared = context(file);
    multiply(shared, 64, 5);
    ASSERT_EQ(std::fflush(nullptr), 0);
    std::array<pid_t, 4> children{};
    for (pid_t& child : children) {
      child = fork();
      if (child != 0) continue;
      for (std::int64_t rows = 1; rows <= 20; ++rows) multiply(shared, rows, 2);
      std::exit(0);
    }
    for (const pid_t child : children) EXPECT_EQ(waitpid(child, nullptr, 0), child);
  }
  EXPECT_EQ(counts(), wanted);
}

TEST_F(Recording, AFileThatCannotTakeItGetsOneWarningAndIsLeftAlone) {
  multiply(context(sandbox.directory() / "absent/recorded.json"), 1, 1);
  const Context recording = context(sandbox.directory().write("notes.txt", "precious"));
  for (const int rows : {1, 2}) multiply(recording, rows, 1);
  EXPECT_EQ(sandbox.directory().read("notes.txt"), "precious");
  EXPECT_WORDS(sandbox.warnings(), "absent/recorded.json: No such file", "notes.txt: it is not a recorded workload");
  EXPECT_EQ(std::ranges::count(sandbox.warnings(), '\n'), 2);
}

}  // namespace
}  // namespace strop::test
