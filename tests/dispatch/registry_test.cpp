// The registry, kernel sets and configs.
#include <nlohmann/json.hpp>

#include "plugins/toys/toys.hpp"
#include "runtime/text_file.hpp"
#include "support/dice.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

using Names = std::vector<std::string>;

Registry toy_registry() { return Context(with_plugin(Sandbox(), "toys")).registry().filtered({.platform = "cpu"}); }

Names names_of(const FamilyFilter& filter) {
  Names names;
  for (const FamilyInfo& family : toy_registry().filtered(filter).families) names.push_back(family.name);
  return names;
}

KernelSet set_of(const std::string& kernel) { return KernelSet::from_json(R"({"kernels": [)" + kernel + "]}"); }

std::filesystem::path version_one() { return source_directory() / "tests/data/kernel_set_v1.json"; }

TEST(Registry, ListsTheHighestPriorityFirst) {
  const std::vector<FamilyInfo> families = toy_registry().families;
  EXPECT_EQ(families.at(0).name, "toy_favoured");
  EXPECT_TRUE(std::ranges::is_sorted(families, std::greater{}, &FamilyInfo::priority));
}

TEST(Registry, Filters) {
  EXPECT_EQ(names_of({.name = "toy_fast"}), Names{"toy_fast"});
  EXPECT_EQ(names_of({.name = "toy"}), Names{});
  EXPECT_EQ(names_of({.name = "toy_fast", .operation = "conv"}), Names{});
  EXPECT_EQ(names_of({.name = "toy_vendor", .engine = Engine::vendor}), Names{"toy_vendor"});
  EXPECT_EQ(names_of({.name = "toy_vendor", .engine = Engine::native}), Names{});
  EXPECT_EQ(names_of({.name = "toy_elsewhere", .architecture = "6502"}), Names{"toy_elsewhere"});
  EXPECT_EQ(names_of({.name = "toy_elsewhere", .architecture = "avx2"}), Names{});
  EXPECT_EQ(names_of({.platform = "cuda"}), Names{});
  EXPECT_EQ(names_of({.kernel_set = KernelSet{{.family = "toy_wild"}}}), Names{"toy_wild"});
}

TEST(Registry, ExportsFamiliesAndDeclaredKernels) {
  const KernelSet declared{{.family = "toy_elsewhere", .config = {{"gear", 1}}}};
  const std::string text = toy_registry().filtered({.kernel_set = declared}).to_json();
  EXPECT_EQ(KernelSet::from_json(text), declared);
  EXPECT_EQ(nlohmann::json::parse(text)["families"], R"([{"name": "toy_elsewhere", "summary": "", "plugin": "toys",
      "platform": "cpu", "engine": "native", "priority": 0, "operations": ["gemm"], "architectures": ["z80", "6502"]}])"_json);
}

TEST(KernelSet, ReadsAndWritesVersionOne) {
  const KernelSet expected{
      {{"conv", f16, "nhwc", 2}, "some_family", {{"tile_m", 128}, {"ratio", 0.5}, {"order", "rows"}}, "sm_90", -5},
      {.family = "cpu_packed_gemm"}};
  EXPECT_TRUE(std::ranges::equal(KernelSet::load(version_one()).kernels(), expected.kernels()));
  EXPECT_EQ(expected.to_json() + "\n", detail::read_text_file(version_one()));
}

TEST(KernelSet, SurvivesARoundTrip) {
  Dice dice(3);
  constexpr int most = std::numeric_limits<int>::max();
  std::vector<DeclaredKernel> kernels(200);
  for (DeclaredKernel& kernel : kernels) {
    kernel = {dice.pick<Signature>({{},
                                    {"conv", bf16, "nhwc", 2},
                                    {"gemm", f32, "nt"},
                                    {"merge", DType::u128},
                                    {.layout = "ncw"},
                                    {.dimensions = 3}}),
              dice.pick({"plain", "with \"quotes\"", "größe"}),
              {},
              dice.pick({"", "sm_90"}),
              dice.pick({0, 7, most, -most - 1})};
    for (std::int64_t index = dice.between(0, 4); index > 0; --index) {
      kernel.config.set("p" + std::to_string(index),
                        dice.pick<Config::Value>({-3, (1LL << 62) + 1, 2.0, 0.1, 1e300, "word", "nan", "a=b"}));
    }
  }
  EXPECT_TRUE(std::ranges::equal(KernelSet::from_json(KernelSet(kernels).to_json()).kernels(), kernels));
}

TEST(KernelSet, TakesAConfigAsAnObject) {
  const KernelSet set = set_of(R"({"family": "f", "config": {"a": 8.0, "b": true, "c": "x", "d": 9007199254740993}})");
  EXPECT_EQ(set.kernels()[0].config.to_string(), "a=8,b=1,c=x,d=9007199254740993");
}

TEST(KernelSet, NamesWhatIsWrong) {
  EXPECT_ERROR(KernelSet::from_json("{\n,}"), invalid_argument, "not JSON: parse error at line 2");
  EXPECT_ERROR(KernelSet::from_json("{}"), invalid_argument, "a list named kernels");
  EXPECT_ERROR(KernelSet::from_json(R"({"version": 2, "kernels": []})"), invalid_argument, "version 2");
  EXPECT_ERROR(KernelSet::from_json(R"({"format": "other", "kernels": []})"), invalid_argument, "\"other\"");
  EXPECT_ERROR(KernelSet::from_json(R"({"kernels": )" + std::string(100'000, '[')), invalid_argument, "nested deeper");
  EXPECT_ERROR(set_of(R"({"family": "f"}, {})"), invalid_argument, "kernel 2", "no family");
  EXPECT_ERROR(set_of(R"({"famly": "f"})"), invalid_argument, "kernel 1", "famly is unknown");
  EXPECT_ERROR(set_of(R"({"family": "f", "family": "g"})"), invalid_argument, "'family' stands twice");
  EXPECT_ERROR(set_of(R"({"family": "f:tile=8"})"), invalid_argument, "belongs in config");
  EXPECT_ERROR(set_of(R"({"family": "f", "dtype": "f17"})"), invalid_argument, "'f17'");
  EXPECT_ERROR(set_of(R"({"family": "f", "layout": "NHWC"})"), invalid_argument, "'NHWC'", "lower case");
  EXPECT_ERROR(set_of(R"({"family": "f", "architecture": "*"})"), invalid_argument, "'*'", "leave the field out");
  EXPECT_ERROR(set_of(R"({"family": "f", "dimensions": 4})"), invalid_argument, "dimensions is 4");
  EXPECT_ERROR(set_of(R"({"family": "f", "priority": 1.5})"), invalid_argument, "priority is 1.5");
  EXPECT_ERROR(set_of(R"({"family": "f", "config": {"tile": [8, 16]}})"), invalid_argument, "tile is [8,16]");
  EXPECT_ERROR((KernelSet{{.family = "f", .config = {{"tile", "8"}}}}), invalid_argument, "read back");
  EXPECT_ERROR(KernelSet::load("absent.json"), invalid_argument, "absent.json", "No such file");
}

TEST(KernelSet, RefusesAKernelThatNothingCouldMatch) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("operation": "gem")", "operation is gem, which matches no problem"},
      {R"("layout": "nwhc")", "layout is nwhc"},
      {R"("operation": "gemm", "layout": "nhwc")", "write nn or nt or tn or tt"},
      {R"("operation": "merge", "layout": "nn")", "layout is nn"},
      {R"("layout": "nhwc", "dimensions": 3)", "dimensions is 3"},
      {R"("operation": "gemm", "dtype": "f64")", "takes only f32, f16 and bf16"},
      {R"("architecture": "sm90")", "as in sm_90"},
      {R"("architecture": "sm_9.0")", "as in sm_90"},
      {R"("architecture": "sm_90a")", "as in sm_90"}};
  for (const auto& each : cases)
    EXPECT_ERROR(set_of(R"({"family": "f", )" + each.first + "}"), invalid_argument, each.second) << each.first;
  EXPECT_ERROR(KernelSet::from_json(R"({"architecture": "sm_90", "kernels": []})"), invalid_argument,
               "architecture stands beside kernels");
}

TEST(KernelSet, TakesEveryOperationThatAFamilyServes) {
  for (const FamilyInfo& family : toy_registry().families) {
    for (const std::string& operation : family.operations) {
      if (operation == "user") continue;
      EXPECT_NO_THROW((KernelSet{{.signature = {operation}, .family = family.name}})) << operation;
    }
  }
}

TEST(KernelSet, ADamagedFileIsReadOrRefused) {
  const std::string text = detail::read_text_file(version_one());
  Dice dice(4);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    try {
      const KernelSet read = KernelSet::from_json(dice.damaged(text, "{}[]\":,-.0e9 \\\xff"));
      EXPECT_EQ(KernelSet::from_json(read.to_json()), read);
    } catch (const Error& error) {
      EXPECT_WORDS(error.what(), "kernel set: ");
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(Signature, MatchesByOperationTypeLayoutAndDimensions) {
  const Conv conv{.x = nhwc(f16, {2, 4, 5, 5}), .w = nhwc(f16, {4, 4, 1, 1})};
  EXPECT_TRUE(Signature{}.matches(conv));
  EXPECT_TRUE((Signature{"conv", f16, "nhwc", 2}.matches(conv)));
  for (const Signature& other :
       {Signature{"gemm"}, {.dtype = bf16}, {.layout = "nchw"}, {.layout = "nwc"}, {.dimensions = 3}}) {
    EXPECT_FALSE(other.matches(conv));
  }
  const Gemm gemm{.a = row_major(f32, {3, 4}), .b = column_major(f32, {4, 5})};
  for (const std::string layout : {"nn", "nt", "tn", "tt", "n"}) {
    EXPECT_EQ(Signature{.layout = layout}.matches(gemm), layout == "nt") << layout;
  }
}

TEST(Config, ReadsWhatItWritesInAnyOrder) {
  const Config config = Config::parse(" tile = 128,ratio=2.0,order=rows");
  EXPECT_EQ(config.to_string(), "tile=128,ratio=2.0,order=rows");
  EXPECT_EQ(config, (Config{{"order", "rows"}, {"ratio", 2.0}, {"tile", 128}}));
  EXPECT_NE(config, (Config{{"tile", 128}}));
  EXPECT_EQ(config.integer("tile"), 128);
  EXPECT_ERROR(config.integer("ratio"), invalid_argument, "no integer named ratio");
  for (const char* text : {"tile", "=1", "a=1,a=2", "a=1,,b=2"})
    EXPECT_ERROR(Config::parse(text), invalid_argument, text);
}

}  // namespace
}  // namespace strop::test
