// Merges through the commands, and the header of defaults.
#include <cstring>
#include <nlohmann/json.hpp>

#include "formats/npy.hpp"
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class MergeCommands : public testing::Test {
 protected:
  /// Writes `<name>.npy`, and gives the option that names it.
  template <class Element>
  std::string input(const std::string& name, DType dtype, const std::vector<Element>& values) const {
    const auto bytes = std::as_bytes(std::span(values));
    formats::write_npy(file(name), {dtype, {std::ssize(values)}, {bytes.begin(), bytes.end()}}, {.big_endian = true});
    return "--input=" + name + "=" + file(name);
  }

  template <class Element>
  std::vector<Element> output(const std::string& name, DType dtype) const {
    const formats::RawArray array = formats::read_npy(file(name), dtype);
    std::vector<Element> values(array.shape.at(0));
    std::memcpy(values.data(), array.bytes.data(), array.bytes.size());
    return values;
  }

  std::string file(const std::string& name) const { return directory() / (name + ".npy"); }
  const TemporaryDirectory& directory() const { return sandbox_.directory(); }

  Finished strop(const std::string& line, const std::vector<std::string>& more = {}) const {
    return run_strop(sandbox_, line, more);
  }

 private:
  Sandbox sandbox_;
};

TEST_F(MergeCommands, RunKeepsEveryBitOfItsFiles) {
  constexpr std::int64_t big = (1L << 62) + 1;
  constexpr __int128_t wide = __int128_t{3} << 100U;
  const Finished finished =
      strop("run merge key=i64 value=i128 size1=2 size2=2 --device cpu",
            {input<std::int64_t>("keys1", DType::i64, {5, big}), input<std::int8_t>("keys2", DType::i8, {-3, 5}),
             input<__int128_t>("values1", DType::i128, {wide, -wide}), input<float>("values2", f32, {-1, 2}),
             "--output=keys=" + file("keys"), "--output=values=" + file("values")});
  ASSERT_EQ(finished.status, 0) << finished;
  EXPECT_EQ(output<std::int64_t>("keys", DType::i64), (std::vector<std::int64_t>{-3, 5, 5, big}));
  EXPECT_TRUE(output<__int128_t>("values", DType::i128) == (std::vector<__int128_t>{-1, wide, 2, -wide}));
}

TEST_F(MergeCommands, RunNamesTheFirstKeyThatIsOutOfOrderOrDoesNotFit) {
  const std::string keys = input<std::int32_t>("keys2", DType::i32, {1, 4, 4, 3, 300, 0});
  const Finished unsorted = strop("run merge key=i32 size1=9 size2=6 --device cpu", {keys});
  EXPECT_EQ(unsorted.status, 2);
  EXPECT_WORDS(unsorted.out + unsorted.err, "keys2 must be in ascending order", "index 3");
  const Finished rising = strop("run merge key=i32 size1=9 size2=6 descending=1 --device cpu", {keys});
  EXPECT_WORDS(rising.out + rising.err, "descending order", "index 1");
  const Finished narrow = strop("run merge key=u8 size1=9 size2=6 --device cpu", {keys});
  EXPECT_EQ(narrow.status, 2);
  EXPECT_WORDS(narrow.out + narrow.err, "keys2.npy", "element 4 is 300", "u8");
}

TEST_F(MergeCommands, ListTuneExplainAndReport) {
  const std::string row = " merge key=u16 value=f32 size1=3000 size2=500 descending=1";
  const std::string listed = directory().write("listed.json", strop("list --json" + row).out);
  EXPECT_WORDS(strop("list", {listed}).out, "u16.f32", "keys1 3000");
  ASSERT_EQ(strop("tune --device cpu", {listed}).status, 0);
  EXPECT_EQ(nlohmann::json::parse(strop("explain --json --device cpu" + row).out)["rows"][0]["source"], "database");
  const Finished report = strop("report --json --device cpu -o", {directory() / "report.html"});
  EXPECT_EQ(nlohmann::json::parse(report.out)["rows"][0]["verified"], true) << report;
  EXPECT_WORDS(directory().read("report.html"), "cpu_merge");
}

TEST_F(MergeCommands, TheExportedHeaderCompilesAndHasTheLargestProblemsWinners) {
  const auto history = [](std::int64_t size, const char* device, const char* winner, std::int64_t tuned_at) {
    return History{Problem(Merge{{DType::i8, {size}}, {DType::i8, {size}}}).key(),
                   device,
                   {{{.kernel = winner, .us = 2}, "1", true, tuned_at},
                    {{.kernel = "mine:tile=1", .us = 3}, "1", true, tuned_at},
                    {{.kernel = "other:word=\"\\", .us = 9}, "1", false, tuned_at},
                    {{.kernel = "broken:tile=1", .outcome = Outcome::wrong_result}, "1", false, tuned_at}}};
  };
  const std::string database = directory() / "made.db";
  DatabaseFile(database, DatabaseFile::Mode::create)
      .add({history(1000, "sm_80|108|A", "mine:tile=8", 20), history(10, "sm_80|108|A", "mine:tile=2", 30),
            history(1000, "sm_90|132|H", "mine:tile=9", 10)});
  const Finished exported =
      strop("db export --format header --namespace my::tuned --db", {database, directory() / "tuned.hpp"});
  ASSERT_EQ(exported.status, 0) << exported;
  const std::string program = directory().write("program.cpp", R"(#include "tuned.hpp"
      using my::tuned::find;
      static_assert(find("mine", "merge", "sm_80", "i8,i8,i8") == "tile=8");
      static_assert(find("mine", "merge", "sm_90", "i8,i8,i8") == "tile=9");
      static_assert(find("mine", "merge", "sm_120", "i8,i8,i8") == "tile=8");
      static_assert(find("other", "merge", "sm_90", "i8,i8,i8") == "word=\"\\");
      static_assert(find("mine", "merge", "sm_90", "u8,u8,u8").empty());
      static_assert(find("broken", "merge", "sm_90", "i8,i8,i8").empty());)");
  const Finished compiled =
      Process({STROP_COMPILER, "-std=c++17", "-Wall", "-Werror", "-fsyntax-only", program}).wait();
  EXPECT_EQ(compiled.status, 0) << compiled;
  EXPECT_WORDS(strop("db export --format header --namespace 1st --db", {database}).err, "'1st'", "namespace");
}

}  // namespace
}  // namespace strop::test
