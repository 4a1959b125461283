// How files are written, and what is never written over.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "formats/npy.hpp"
#include "runtime/output_file.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  Files() {
    folder.write("w.csv", "m,n,k\n32,32,32\n");
    Graph graph;
    const TensorId x = graph.input({.name = "x", .shape = {2, 2}});
    const TensorId square = graph.matmul(x, x);
    graph.output(square, {"y"});
    graph.output(graph.matmul(square, x), {"z"});
    folder.write("g.json", graph.to_json());
    folder.write("k.c", "void k(float* x) { *x = 1; }\n");
    folder.write("s.json", R"({"kernel_name": "k", "kernel_source": "k.c", "tune_params": {"p": [1]},
                               "arguments": [{"name": "x", "type": "f32", "size": 1, "output": true}]})");
  }

  /// Runs a line of the shell in the folder.
  Finished shell(const std::string& line) const {
    const ScopedVariable path("PATH", binary_directory().string() + ":" + variable("PATH"));
    const ScopedVariable database("STROP_DB", sandbox.database());
    const ScopedVariable cache("STROP_CACHE_DIR", shared_cache_directory());
    return Process({"sh", "-c", "cd \"$0\" && " + line, folder.path()}).wait();
  }

  std::map<std::string, std::string> contents() const {
    std::map<std::string, std::string> all;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder.path())) {
      const std::string name = entry.path().filename();
      all[name] = fs::is_regular_file(entry.symlink_status()) ? folder.read(name) : "";
    }
    return all;
  }

  /// Nothing changes, so nothing has been tuned either.
  void expect_refused(const std::string& line, std::string_view cause) const {
    const auto before = contents();
    const Finished finished = shell("strop " + line);
    EXPECT_EQ(finished.status, 2) << line << "\n" << finished;
    EXPECT_WORDS(finished.err, cause) << line;
    EXPECT_TRUE(contents() == before) << line;
  }

  Sandbox sandbox;
  const TemporaryDirectory& folder = sandbox.directory();
};

TEST_F(Files, NoCommandWritesOverADatabase) {
  DatabaseFile(folder / "other.db", DatabaseFile::Mode::create).add({});
  fs::create_symlink("tuning.db", folder / "link");
  for (const std::string line :
       {"db export ", "db export --format header ", "tune g.json --device cpu --save ",
        "run w.csv --device cpu --output d=", "run g.json --device cpu --output y=", "search s.json --header ",
        "search s.json --format cache --output ", "bench w.csv --device cpu --csv ", "report w.csv --device cpu -o "}) {
    expect_refused(line + "other.db", "other.db is a database");
    expect_refused(line + "link", "link is the tuning database");
  }
  EXPECT_ERROR(detail::write_file(folder / "other.db", ""), invalid_argument, "is a database");
}

TEST_F(Files, NoOutputIsAnInputOrAnotherOutput) {
  folder.write("set.json", KernelSet{{.family = "cpu_packed_gemm"}}.to_json());
  folder.write("empty", "");
  fs::create_hard_link(folder / "w.csv", folder / "same.csv");
  expect_refused("run w.csv --output d=same.csv", "is an input");
  expect_refused("bench - --csv w.csv < w.csv", "is an input");
  expect_refused("run w.csv --kernel-set set.json --output d=set.json", "is an input");
  expect_refused("tune g.json --kernel-set set.json --save set.json", "is an input");
  expect_refused("run g.json --output y=g.json", "is an input");
  expect_refused("run g.json --output y=a.npy --output z=./a.npy", "both");
  expect_refused("search s.json --header a --output a", "both");
  expect_refused("search s.json --header a.db --output a.db", "both");
  expect_refused("bench w.csv --json --csv empty > empty", "standard output");
}

TEST_F(Files, ASearchSparesAllThatItsSpecReads) {
  formats::write_npy(folder / "x.npy", {{1}, {0}}, f32);
  formats::write_npy(folder / "y.npy", {{1}, {1}}, f32);
  folder.write("inner.h", "");
  folder.write("outer.h", "#define INNER \"inner.h\"\n#include INNER\n");
  folder.write("k.c",
               "#include \"outer.h\"\n#ifndef kernel_tuner\n#include \"tuned.h\"\n#endif\n" + folder.read("k.c"));
  folder.write("s.json", R"({"kernel_name": "k", "kernel_source": "k.c", "tune_params": {"p": [1]},
                             "arguments": [{"name": "x", "type": "f32", "data": "x.npy", "answer": "y.npy"}]})");
  for (const std::string file : {"s.json", "k.c", "outer.h", "inner.h", "x.npy", "y.npy"}) {
    expect_refused("search s.json --header " + file, "would be written over");
    expect_refused("search s.json --output " + file, "would be written over");
  }
  const Finished twice = shell("strop search s.json --header tuned.h && strop search s.json --header tuned.h");
  EXPECT_EQ(twice.status, 0) << twice;
}

TEST_F(Files, WhatCannotBeWrittenIsRefusedBeforeTheWork) {
  fs::create_symlink("loop", folder / "loop");
  expect_refused("tune g.json --device cpu --save absent/g.json", "cannot be written");
  expect_refused("run w.csv --device cpu --select tune --output d=loop", "cannot be written");
  expect_refused("run w.csv --device cpu --select tune --output d=", "NAME=FILE");
  expect_refused("search s.json --header .", "is a folder");
  expect_refused("search s.json --format db --output w.csv", "not a database");
}

TEST_F(Files, AnArrayOrAGraphMayReplaceItsInput) {
  formats::write_npy(folder / "x.npy", {{2, 2}, {1, 2, 3, 4}}, f32);
  const Finished finished = shell(
      "strop tune g.json --device cpu --budget 1 --save g.json && "
      "strop run g.json --device cpu --input x=x.npy --output y=x.npy");
  ASSERT_EQ(finished.status, 0) << finished;
  EXPECT_WORDS(folder.read("g.json"), "\"built\"");
  EXPECT_EQ(formats::read_npy(folder / "x.npy").values, (std::vector<float>{7, 10, 15, 22}));
}

TEST_F(Files, AFullDiskLeavesTheInputAsItWas) {
  formats::write_npy(folder / "c.npy", {{32, 32}, std::vector<float>(1024, 1)}, f32);
  const auto before = contents();
  const Finished finished =
      shell("trap '' XFSZ; ulimit -f 2; strop run w.csv --device cpu --input a=c.npy --output d=c.npy");
  EXPECT_EQ(finished.status, 1) << finished;
  EXPECT_WORDS(finished.err, "c.npy: File too large");
  EXPECT_TRUE(contents() == before);
}

TEST_F(Files, CtrlCLeavesNoDraft) {
  const auto before = contents();
  const auto interrupted = [](const std::function<void()>& write) {
    const pid_t writer = fork();
    if (writer == 0) {
      // Ctrl-C comes in the middle, when the draft outgrows this limit.
      const rlimit limit{100, 100};
      setrlimit(RLIMIT_FSIZE, &limit);
      (void)std::signal(SIGINT, SIG_DFL);
      (void)std::signal(SIGXFSZ, [](int /*number*/) { (void)raise(SIGINT); });
      EXPECT_NO_THROW(write());
      _exit(0);
    }
    int status = 0;
    waitpid(writer, &status, 0);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
  };
  EXPECT_TRUE(interrupted([&] { detail::write_file(folder / "w.csv", std::string(1000, 'x')); }));
  EXPECT_TRUE(interrupted([&] { DatabaseFile(folder / "new.db", DatabaseFile::Mode::create).add({}); }));
  EXPECT_TRUE(contents() == before);
}

TEST_F(Files, ALinkIsFollowedAndTheModeIsKept) {
  fs::permissions(folder.write("old", ""), fs::perms(0640));
  fs::create_symlink("old", folder / "to_old");
  fs::create_symlink("new", folder / "to_new");
  for (const char* link : {"to_old", "to_new"}) {
    detail::write_file(folder / link, "text");
    EXPECT_TRUE(fs::is_symlink(folder / link));
    EXPECT_EQ(folder.read(link), "text");
  }
  EXPECT_EQ(shell("strop db export to_old").status, 0);
  EXPECT_WORDS(folder.read("old"), "strop-tuning");
  EXPECT_EQ(fs::status(folder / "old").permissions(), fs::perms(0640));
}

TEST_F(Files, StreamsAreWrittenDirectly) {
  const std::string run = "strop run w.csv --device cpu --output d=";
  EXPECT_WORDS(shell(run + "/dev/stdout | cat").out, "NUMPY", "verified");
  EXPECT_WORDS(shell("mkfifo pipe; " + run + "pipe & cat pipe; wait").out, "NUMPY");
  EXPECT_WORDS(shell("echo earlier; " + run + "/dev/stdout").out, "earlier", "NUMPY", "verified");
  EXPECT_EQ(shell(run + "/dev/full").status, 1);
}

TEST_F(Files, StandardOutputIsCheckedBeforeExit) {
  for (const std::string line :
       {"bench w.csv --device cpu --engines native --json", "list w.csv", "list w.csv --json", "db export", "--help"}) {
    const Finished finished = shell("strop " + line + " > /dev/full");
    EXPECT_EQ(finished.status, 1) << line;
    EXPECT_WORDS(finished.err, "standard output") << line;
  }
}

}  // namespace
}  // namespace strop::test
