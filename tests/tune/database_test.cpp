// The tuning database under strain, and the commands that look after it.
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "tune/clockwork.hpp"

namespace strop::test {
namespace {

namespace fs = std::filesystem;
using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;

Connection execute(const fs::path& path, const char* sql) {
  sqlite3* handle = nullptr;
  sqlite3_open(path.c_str(), &handle);
  EXPECT_EQ(sqlite3_exec(handle, sql, nullptr, nullptr, nullptr), SQLITE_OK) << sqlite3_errmsg(handle);
  return {handle, sqlite3_close};
}

/// Root may write anywhere, so it becomes nobody for a while.
class Unprivileged {
 public:
  Unprivileged() : was_root_(geteuid() == 0 && seteuid(65534) == 0) {}
  Unprivileged(const Unprivileged&) = delete;
  Unprivileged& operator=(const Unprivileged&) = delete;
  ~Unprivileged() { EXPECT_TRUE(!was_root_ || seteuid(0) == 0); }

 private:
  bool was_root_;
};

class Database : public ClockworkTest {
 protected:
  fs::path path() const { return sandbox().database(); }
  const TemporaryDirectory& directory() const { return sandbox().directory(); }
  std::string bytes() const { return directory().read("tuning.db"); }
  Finished db(std::string_view line, const std::vector<std::string>& more = {}) const {
    return run_strop(sandbox(), "db " + std::string(line), more);
  }

  /// Tuning succeeds and lasts as long as the context, with one warning that names the file.
  void expect_survives(const Device& tuner, std::string_view cause) {
    for (const std::int64_t m : {100, 1000}) {
      EXPECT_EQ(tuner.plan(rows(m), {.select = Select::tune}).candidate().name(), "gears:us=1000");
      EXPECT_EQ(tuner.plan(rows(m)).source(), Source::database);
    }
    const std::string warnings = sandbox().warnings();
    EXPECT_EQ(std::ranges::count(warnings, '\n'), 1) << warnings;
    EXPECT_WORDS(warnings, "tuning.db", cause);
  }

  void expect_left_alone(std::string_view cause) {
    const std::string before = bytes();
    expect_survives(device(), cause);
    EXPECT_EQ(db("check").status, 1);
    EXPECT_NE(db("merge", {tune_file("fixtures/tuning_v1.db")}).status, 0);
    EXPECT_EQ(bytes(), before);
  }

  void make_read_only() const {
    fs::permissions(path(), fs::perms(0444));
    fs::permissions(directory().path(), fs::perms(0555));
  }
  void TearDown() override { fs::permissions(directory().path(), fs::perms::owner_all); }

 private:
  ScopedVariable space_{"CLOCKWORK_CONFIGS", "us=2000;us=1000;us=3000,wrong=1"};
};

TEST_F(Database, SixteenProcessesLoseNothing) {
  std::list<Process> processes;
  const ScopedVariable database("STROP_DB", path());
  for (int index = 1; index <= 16; ++index) {
    const std::string own = "gemm n=4 k=4 m=" + std::to_string(index);
    processes.emplace_back(std::vector<std::string>{binary_directory() / "strop", "tune", "--device", "clockwork", "-"},
                           own + "\ngemm m=99 n=4 k=4\n" + own + " layout=nt\n");
  }
  for (Process& process : processes) {
    const Finished run = process.wait();
    EXPECT_EQ(run.status, 0);
    EXPECT_EQ(run.err, "");
  }
  EXPECT_EQ(records_in(path()), 3U * 33);
  EXPECT_EQ(bytes().substr(18, 2), "\1\1") << "WAL does not work on network file systems";
  EXPECT_EQ(std::distance(fs::directory_iterator(directory().path()), {}), 1);
}

TEST_F(Database, AWriterThatIsKilledLeavesItSound) {
  device().tune(rows(4));
  const pid_t writer = fork();
  if (writer == 0) {
    // The small cache makes it write to the file before it commits.
    const Connection open = execute(path(),
                                    "PRAGMA cache_size = 1; BEGIN; DELETE FROM measurements; CREATE TABLE junk (a);"
                                    "INSERT INTO junk VALUES (zeroblob(1000000))");
    raise(SIGKILL);
  }
  waitpid(writer, nullptr, 0);
  ASSERT_TRUE(fs::exists(path().string() + "-journal"));
  EXPECT_EQ(db("check").status, 0);
  EXPECT_EQ(choice(rows(4)), "us=1000 by database");
  EXPECT_EQ(sandbox().warnings(), "");
}

TEST_F(Database, AnotherUsersReadOnlyOneHitsWithoutAWarning) {
  device().tune(rows(4));
  make_read_only();
  const Device reader = device();
  const Unprivileged nobody;
  EXPECT_EQ(reader.plan(rows(4), {.select = Select::tune}).source(), Source::database);
  EXPECT_EQ(reader.tune(rows(4)).evaluations, 0U);
  EXPECT_EQ(sandbox().warnings(), "");
}

TEST_F(Database, SurvivesBeingUnwritable) {
  device().tune(rows(4));
  make_read_only();
  const Device tuner = device();
  const Unprivileged nobody;
  expect_survives(tuner, "readonly");
  EXPECT_EQ(tuner.plan(rows(4)).source(), Source::database);
}

TEST_F(Database, SurvivesAFullDisk) {
  device().tune(rows(4));
  const std::string before = bytes();
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full{100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const Device tuner = device();
  tuner.tune(rows(100));
  setrlimit(RLIMIT_FSIZE, &usual);
  (void)std::signal(SIGXFSZ, handler);
  expect_survives(tuner, "disk");
  EXPECT_EQ(bytes(), before);
}

TEST_F(Database, ALockedOneGetsTheResultsOnceItIsFree) {
  device().tune(rows(4));
  // A process is not held up by its own locks.
  const pid_t holder = fork();
  if (holder == 0) {
    const Connection open = execute(path(), "BEGIN EXCLUSIVE");
    raise(SIGSTOP);
    _exit(0);
  }
  ASSERT_EQ(waitpid(holder, nullptr, WUNTRACED), holder);
  const TemporaryDirectory copy;
  {
    const Device tuner = device();
    EXPECT_NO_THROW(expect_survives(tuner, "locked"));
    fs::copy(directory().path(), copy.path());  // As if this process ended now.
    kill(holder, SIGKILL);
    waitpid(holder, nullptr, 0);
    EXPECT_EQ(tuner.plan(rows(4)).source(), Source::database) << "it is read again";
  }
  fs::remove(path().string() + "-waiting");
  EXPECT_EQ(records_in(path()), 9U);
  EXPECT_EQ(records_in(copy / "tuning.db"), 9U);
  EXPECT_EQ(db("export").out, db("export --db", {copy / "tuning.db"}).out);
  EXPECT_EQ(db("check").status, 0);
}

TEST_F(Database, AnEmptyOneIsFilled) {
  directory().write("tuning.db", "");
  expect_survives(device(), "is empty");
  EXPECT_EQ(records_in(path()), 6U);
}

TEST_F(Database, GarbageIsLeftAlone) {
  directory().write("tuning.db", std::string(5000, 'x'));
  expect_left_alone("not a database");
}

TEST_F(Database, OneThatIsCutShortIsLeftAlone) {
  device().tune(rows(4));
  fs::resize_file(path(), fs::file_size(path()) / 2);
  expect_left_alone("malformed");
}

TEST_F(Database, OneThatLacksItsLastBytesIsLeftAlone) {
  device().tune(rows(4));
  fs::resize_file(path(), fs::file_size(path()) - 10);
  expect_left_alone("cut short");
}

TEST_F(Database, ANewerFormatIsLeftAlone) {
  device().tune(rows(4));
  execute(path(), "PRAGMA user_version = 2");
  expect_left_alone("format version 2");
}

TEST_F(Database, AnotherProgramsIsLeftAlone) {
  execute(path(), "CREATE TABLE recipes (name)");
  expect_left_alone("not a Strop database");
}

TEST_F(Database, SurvivesHavingNoHome) {
  const ScopedVariable home("HOME", std::nullopt);
  const ScopedVariable cache("XDG_CACHE_HOME", std::nullopt);
  options().database.reset();
  options().cache_directory.reset();
  expect_survives(device(), "HOME");
}

TEST_F(Database, TheSitesLiesUnderTheUsersAndIsNeverWritten) {
  device().tune(rows(4));
  const std::string before = bytes();
  options().site_database = path();
  options().database = directory() / "own.db";
  EXPECT_EQ(device().plan(rows(4), {.select = Select::tune}).source(), Source::database);
  EXPECT_EQ(choice(rows(5)), "us=1000 by heuristic");
  EXPECT_FALSE(fs::exists(directory() / "own.db"));

  const ScopedVariable wider("CLOCKWORK_CONFIGS", "us=2000;us=1000;us=500");
  EXPECT_EQ(device().tune(rows(4)).evaluations, 1U);
  EXPECT_EQ(choice(rows(4)), "us=500 by database");
  EXPECT_EQ(bytes(), before);
}

TEST_F(Database, EachDifferenceMakesAnotherKey) {
  const Conv base{.x = nhwc(f32, {1, 8, 6, 6}), .w = nhwc(f32, {8, 8, 1, 1})};
  std::vector<Conv> problems(7, base);
  problems[1].groups = 2;
  problems[1].w = nhwc(f32, {8, 4, 1, 1});
  problems[2].x = nchw(f32, base.x.shape);
  problems[3].x.strides = {0, 1, 64, 8};
  problems[4].x.alignment = 4;
  problems[5].epilogue.activation = relu;
  problems[6].tf32 = true;
  for (const Conv& conv : problems) {
    const Device cpu = device("cpu");
    EXPECT_EQ(cpu.plan(conv).source(), Source::heuristic) << Problem(conv).key();
    cpu.tune(conv);
    EXPECT_EQ(cpu.plan(conv).source(), Source::database);
  }
}

TEST_F(Database, AHitMustStillBeServedAndObeyTheCallersLimits) {
  options().plugin_path = {toy_plugin("toys")};
  const Problem problem = small_gemm();
  device("cpu").tune(problem, {.kernel = "toy_favoured"});
  History history = histories_in(path()).at(0);
  history.records = {{{.kernel = "toy_picky:understates=1", .us = 1e-4}, "1", true},
                     {{.kernel = "toy_vendor:algorithm=0", .us = 2e-4}, "1", true},
                     {{.kernel = "toy_fast:gear=3,tile=16", .us = 3e-4, .workspace_bytes = 4096}, "1", true},
                     {{.kernel = "toy_fast:gear=1,tile=8", .us = 4e-4}, "1", true},
                     {{.kernel = "toy_fast:gear=2,tile=8", .us = 5e-4}, "1", true}};
  DatabaseFile(path(), DatabaseFile::Mode::write).add({history});
  const auto chosen = [&](const PlanOptions& limits) { return device("cpu").plan(problem, limits).candidate().name(); };
  EXPECT_EQ(chosen({}), "toy_vendor:algorithm=0");
  EXPECT_EQ(chosen({.engines = Engines::native}), "toy_fast:gear=3,tile=16");
  EXPECT_EQ(chosen({.engines = Engines::native, .workspace_limit = 100}), "toy_fast:gear=1,tile=8");
}

// Never change the fixtures: they stand for the files that users have.
TEST_F(Database, FormatVersionOneIsStillRead) {
  fs::copy_file(tune_file("fixtures/tuning_v1.db"), path());
  EXPECT_EQ(choice(rows(16)), "us=1000 by database");
  EXPECT_EQ(choice(rows(20)), "us=1000 by heuristic");
  EXPECT_EQ(device().tune(rows(16), {.strict_nonfinite = false}).evaluations, 0U);
  EXPECT_EQ(db("check").status, 0);
  const std::string exported = db("export").out;
  fs::remove(path());
  EXPECT_EQ(db("import", {tune_file("fixtures/tuning_v1.json")}).status, 0);
  EXPECT_EQ(db("export").out, exported);
  EXPECT_EQ(choice(rows(16)), "us=1000 by database");
}

TEST_F(Database, ListsExportsAndImports) {
  EXPECT_EQ(db("list").out, "no records\n");
  device().tune(rows(4));
  device("clockwork:2").tune(rows(8));
  EXPECT_WORDS(db("list").out, "Clock A", "Clock B", "gears:us=1000", "gemm a=f32[8,4|");
  EXPECT_THAT(db("list --device B").out, testing::Not(testing::HasSubstr("Clock A")));
  EXPECT_WORDS(db("list --all --json --problem [8,4").out, "gears:us=3000,wrong=1", R"("failures": 1)");
  EXPECT_WORDS(db("export", {path()}).err, "would be written over");

  const std::string file = directory() / "export.json.gz";
  const std::string exported = db("export").out;
  ASSERT_EQ(db("export", {file}).status, 0);
  fs::remove(path());
  EXPECT_EQ(db("import", {file}).out, "added 6 of 6 records\n");
  EXPECT_WORDS(db("import", {file}).out, "added 0 of 6");
  EXPECT_EQ(db("export").out, exported);
}

TEST_F(Database, ABadImportAddsNothing) {
  device().tune(rows(4));
  const std::string good = db("export").out;
  fs::remove(path());
  const auto import = [&](std::string_view from, std::string_view to) {
    std::string text = good;
    const Finished run = db("import", {directory().write("bad.json", text.replace(text.rfind(from), from.size(), to))});
    EXPECT_EQ(run.status, 2) << run;
    return run.err;
  };
  EXPECT_WORDS(import(R"("us": 2000.0)", R"("us": -5)"), "gears:us=2000", "-5");
  EXPECT_WORDS(import(R"("us": 2000.0)", R"("us": "fast")"), "bad.json", "records[1].us", "a number");
  EXPECT_WORDS(import(R"("version": 1)", R"("version": 7)"), "version is 7");
  EXPECT_WORDS(import("gears:us=2000", "gears:us"), "name=value");
  EXPECT_WORDS(import("]", ""), "not JSON");
  EXPECT_EQ(db("list").out, "no records\n");
}

TEST_F(Database, MergingKeepsTheLaterOfTwoRecords) {
  const auto history = [](double us, std::int64_t when) {
    return std::vector<History>{
        {"p",
         "d",
         {{{.kernel = "k:a=1", .us = us}, "v", true, when}, {{.kernel = "k:a=" + std::to_string(when)}, "v"}}}};
  };
  DatabaseFile(path(), DatabaseFile::Mode::create).add(history(20, 2));
  DatabaseFile(directory() / "later.db", DatabaseFile::Mode::create).add(history(30, 3));
  DatabaseFile(directory() / "earlier.db", DatabaseFile::Mode::create).add(history(10, 0));
  EXPECT_WORDS(db("merge", {directory() / "later.db", directory() / "earlier.db"}).out, "added 3 of 4");
  EXPECT_EQ(histories_in(path()).at(0).records.at(0).measurement.us, 30);
  EXPECT_WORDS(db("merge absent.db").err, "absent.db", "no such file");
}

TEST_F(Database, PruningKeepsTheWinnersUntilTheyExpire) {
  device().tune(rows(4));
  const ScopedVariable version("CLOCKWORK_VERSION", "2");
  device().tune(rows(4));
  EXPECT_EQ(db("prune --older-than 1").out, "removed 0 records\n");
  EXPECT_EQ(db("prune --problem conv").out, "removed 0 records\n");
  EXPECT_EQ(db("prune").out, "removed 3 records\n");
  EXPECT_EQ(db("prune --losers").out, "removed 1 records\n");
  EXPECT_EQ(device().plan(rows(4), {.select = Select::tune}).source(), Source::database);
  EXPECT_EQ(records_in(path()), 2U) << "the search still counts as done";
  EXPECT_EQ(db("prune --older-than -1").status, 2);
  EXPECT_EQ(db("prune --older-than 0").out, "removed 2 records\n");
  EXPECT_EQ(device().plan(rows(4), {.select = Select::tune}).source(), Source::database);
  EXPECT_EQ(records_in(path()), 3U);
}

TEST_F(Database, CheckNamesRecordsThatMakeNoSense) {
  device().tune(rows(4));
  execute(path(),
          "UPDATE measurements SET us = -1 WHERE finalist; UPDATE measurements SET outcome = 'odd' WHERE us = 2000");
  const Finished run = db("check");
  EXPECT_EQ(run.status, 1);
  EXPECT_WORDS(run.out, "gears:us=1000", "-1", "'odd' is not an outcome");
}

}  // namespace
}  // namespace strop::test
