// Expressions, spaces, and the files that describe them.
#include "runtime/text_file.hpp"
#include "search/expression.hpp"
#include "support/dice.hpp"
#include "tune/helpers.hpp"

namespace strop::test {
namespace {

detail::Value evaluate(const std::string& text) {
  detail::Variables variables;
  detail::define(variables, {{"i", 7}, {"word", "f16"}, {"size[0]", 10}, {"size[1]", 20}});
  return detail::Expression(text).evaluate(variables);
}

std::string repeated(std::string_view text, int count) {
  std::string whole;
  while (count-- > 0) whole += text;
  return whole;
}

TEST(Expression, MeansWhatItDoesInPython) {
  const std::vector<std::pair<std::string, Config::Value>> cases{
      {"1 + 2 * 3", 7},
      {"10 - 3 - 2", 5},
      {"7 / 2", 3.5},
      {"4 / 2", 2.0},
      {"-7 // 2", -4},
      {"7 // -2", -4},
      {"-7 % 3", 2},
      {"7 % -3", -2},
      {"7.5 // 2", 3.0},
      {"-7.5 % 2", 0.5},
      {"32 % (64 / 128)", 0.0},
      {"2 ** 3 ** 2", 512},
      {"-2 ** 2", -4},
      {"2 ** -1", 0.5},
      {"1e3", 1000.0},
      {"1 << 4 | 3 & 6 ^ 1", 19},
      {"i & (i - 1) == 0", 0},
      {"-9 >> 1", -5},
      {"1 < 2 < 3", 1},
      {"3 > 2 > 2", 0},
      {"1 < 0 < 1 / 0", 0},
      {"0 or 5", 5},
      {"0 and 1 / 0", 0},
      {"not 1 == 2", 1},
      {"not 0 and 0", 0},
      {"True + True", 2},
      {"1 == 1.0", 1},
      {"1 == '1'", 0},
      {"4 if i > 9 else 5 if i else 6", 5},
      {"word in ('f16', \"bf16\")", 1},
      {"i not in [7]", 0},
      {"size[-1] + size[0]", 30},
      {"min(3, i) * max(size)", 60},
      {"abs(-2) + len(size) + int(-2.7) + math.ceil(0.2) + floor(-0.5)", 2},
      {"[i * i for i in range(4) if i != 2] + [i] == [0, 1, 9, 7]", 1},
      {"max(j for j in range(i))", 6},
      {"list(range(10, 0, -4)) == [10, 6, 2,]", 1},
      {"word", "f16"},
      {" (\n1 )", 1}};
  for (const auto& [text, value] : cases) EXPECT_EQ(evaluate(text).scalar(), value) << text;
}

TEST(Expression, NamesItsFault) {
  const std::vector<std::pair<std::string, std::string>> cases{{"", "a value at the end"},
                                                               {"1 +", "a value at the end"},
                                                               {"(1", "',' or ')'"},
                                                               {"1 2", "an operator at column 3"},
                                                               {"i = 1", "an operator"},
                                                               {"i && 1", "a value"},
                                                               {"'open", "never closed"},
                                                               {"j + 1", "named j"},
                                                               {"[j for j in size] + [j]", "named j"},
                                                               {"__import__('os')", "no function named __import__"},
                                                               {"word.upper()", "an operator"},
                                                               {"lambda p: 1", "a value"},
                                                               {"1 // 0", "by zero"},
                                                               {"2 ** 64", "64 bits"},
                                                               {"99999999999999999999", "64 bits"},
                                                               {"1 << 63", "64 bits"},
                                                               {"(-2) ** 0.5", "finite"},
                                                               {"size[2]", "outside a list"},
                                                               {"word + 1", "'f16' is not a number"},
                                                               {"range(1, 2, 0)", "step of 0"},
                                                               {"abs(1, 2)", "2 arguments"},
                                                               {"min([])", "empty"}};
  for (const auto& each : cases) EXPECT_ERROR(evaluate(each.first), invalid_argument, each.second) << each.first;
}

TEST(Expression, IsRefusedPastItsLimits) {
  EXPECT_EQ(evaluate(repeated("(", 60) + "1" + repeated(")", 60)).integer(), 1);
  for (const char* opening : {"(", "[", "-", "not ", "1+", "2**", "1 if 1 else ", "abs("}) {
    EXPECT_ERROR(evaluate(repeated(opening, 1000) + "1"), invalid_argument, "deeper than the limit of 64") << opening;
  }
  EXPECT_ERROR(evaluate(repeated(" ", 20'000)), invalid_argument, "longer than the limit");
  EXPECT_ERROR(evaluate("range(10**12)"), invalid_argument, "limit of 65535");
  EXPECT_ERROR(evaluate("[len(range(60000)) for j in range(60000)]"), invalid_argument, "steps");
}

TEST(Space, HoldsExactlyTheLegalConfigs) {
  Dice dice(1);
  for (int round = 0; round < 30; ++round) {
    const std::int64_t limit = dice.between(1, 60);
    const std::int64_t divisor = dice.between(1, 4);
    std::vector<Parameter> parameters{
        {"a", counting(-2, dice.between(1, 6))}, {"b", counting(1, dice.between(2, 8))}, {"c", counting(0, 3)}};
    std::ranges::rotate(parameters, parameters.begin() + dice.between(0, 2));
    const Space all(parameters);
    const Space legal(parameters,
                      {"a * b <= limit", "c == 0 or (a + b) % divisor == 0",
                       [](const Config& config) { return config.integer("b") != config.integer("divisor"); }},
                      {{"limit", limit}, {"divisor", divisor}});
    std::size_t found = 0;
    for (std::size_t index = 0; index < all.size(); ++index) {
      const Config config = all.at(index);
      const std::int64_t a = config.integer("a");
      const std::int64_t b = config.integer("b");
      const bool wanted = a * b <= limit && (config.integer("c") == 0 || (a + b) % divisor == 0) && b != divisor;
      EXPECT_EQ(legal.find(config), wanted ? std::optional(found++) : std::nullopt) << config.to_string();
    }
    EXPECT_EQ(legal.size(), found);
  }
}

TEST(Space, RestrictionsSeeTheProblemAndTheArchitecture) {
  const Target target{.architecture = "sm_90", .shared_bytes = 1000};
  const Conv conv{.x = nhwc(f16, {2, 24, 9, 9}), .w = nhwc(f16, {8, 24, 3, 3}), .stride = {2}};
  const Space space({{"tile", counting(1, 30)}},
                    {"x_shape[1] % tile == 0 and tile > stride[0]", "tile * 100 <= shared_bytes",
                     "compute_capability >= 90 and x_dtype == 'f16' and operation == 'conv'"},
                    constants_of(target, conv));
  EXPECT_EQ(space.size(), 4U);  // 3, 4, 6 and 8
}

TEST(Space, ADivisionByZeroCountsOnlyWhereNothingRulesTheConfigOut) {
  const std::vector<Parameter> parameters{{"a", counting(0, 3)}, {"b", counting(0, 2)}};
  EXPECT_EQ(Space(parameters, {"4 % a == 0", "a * b > 0"}).size(), 2U);
  EXPECT_ERROR(Space(parameters, {"4 % a == 0", "a + b > 0"}), invalid_argument, "4 % a", "by zero", "a=0,b=1");
}

TEST(Space, RefusesWhatIsMalformedOrTooLarge) {
  EXPECT_ERROR(Space({Parameter{"a"}}, {}), invalid_argument, "a has 0 values");
  EXPECT_ERROR(Space({{"a", {1, 1}}}), invalid_argument, "value 1 twice");
  EXPECT_ERROR(Space({{"a", {1}}, {"a", {2}}}), invalid_argument, "two parameters");
  EXPECT_ERROR(Space({{"a", {1}}}, {"b > 1"}), invalid_argument, "named b");
  EXPECT_ERROR(Space({{"a", counting(0, 2000)}, {"b", counting(0, 2000)}, {"c", counting(0, 2000)}}), invalid_argument,
               "8e+09 combinations");
  EXPECT_ERROR(Space({{"a", counting(0, 3000)}, {"b", counting(0, 3000)}}), invalid_argument, "limit of 4000000");
}

TEST(Space, MayBeAListOfConfigsWithDifferentParameters) {
  const std::vector<Config> configs{{{"a", 2}, {"b", "x"}}, {{"a", 1}}, {{"b", "x"}, {"a", 2}}};
  const Space space = Space::of(configs);
  EXPECT_EQ(space.size(), 2U);
  for (const Config& config : configs) EXPECT_EQ(space.at(space.find(config).value()), config);
  EXPECT_FALSE(space.find({{"a", 2}}));
  EXPECT_FALSE(space.find({{"a", 1}, {"c", 1}}));
  const Config blank{{"a", ""}};
  EXPECT_EQ(Space::of({&blank, 1}).at(0), blank);
}

TEST(T1, TheSamplesGiveTheirKnownSpaces) {
  const auto folder = test_data("searches/formats");
  if (!folder) GTEST_SKIP() << "STROP_TEST_DATA is not set";
  const auto space = [&](const std::string& name) {
    return KernelSpec::load(*folder / (name + "_milo.T1.json")).space({});
  };
  EXPECT_EQ(space("convolution").size(), 4362U);
  EXPECT_EQ(space("dedispersion").size(), 11'130U);
  EXPECT_EQ(space("gemm").size(), 116'928U);
  EXPECT_EQ(space("hotspot").size(), 82'984U);
  EXPECT_TRUE(space("convolution").default_index());
  EXPECT_FALSE(space("dedispersion").default_index()) << "its default breaks its own conditions";
}

TEST(T1, DescribesAKernelThatCanBeTuned) {
  const KernelSpec spec = KernelSpec::load(tune_file("fixtures/doubled.T1.json"));
  EXPECT_THAT(spec.launches.at(0).grid_div[0], testing::ElementsAre("block_size_x"));
  const Sandbox sandbox;
  const Tuning tuning = sandbox.context().device("cpu").tune(spec);
  ASSERT_EQ(tuning.measurements.size(), 3U);
  EXPECT_EQ(tuning.measurements.back().kernel, "doubled:block_size_x=32,fault=1");
  EXPECT_EQ(tuning.measurements.back().outcome, Outcome::wrong_result);
}

/// The fixture, with each first text replaced by the second.
KernelSpec doubled_with(const std::vector<std::pair<std::string, std::string>>& changes,
                        const std::filesystem::path& directory = tune_file("fixtures")) {
  std::string text = detail::read_text_file(tune_file("fixtures/doubled.T1.json"));
  for (const auto& [from, to] : changes) text.replace(text.find(from), from.size(), to);
  return KernelSpec::from_json(text, directory);
}

std::pair<std::string, std::string> references(const std::string& members) {
  return {R"("Arguments")",
          R"("ReferenceArguments": [{"Name": "r", "TargetName": "y", )" + members + R"(}], "Arguments")"};
}

TEST(T1, AKernelIsHeldToItsReferenceArguments) {
  const Sandbox sandbox;
  const auto passing = [&](const std::string& reference) {
    const KernelSpec spec =
        doubled_with({{"[2**i for i in range(5, 7)]", "[32]"},
                      {R"("Default": [0])", R"("Default": 1)"},
                      {R"("Default": 64)", R"("Default": 32)"},
                      {R"("Random")", R"("Generator", "DataSource": "i % 7")"},
                      references(R"("FillType": "Generator", "DataSource": "i % 7 * 2")" + reference)});
    std::vector<std::string> names;
    for (const Measurement& result : sandbox.context().device("cpu").tune(spec).measurements) {
      if (result.ok()) names.push_back(result.kernel);
    }
    return names;
  };
  EXPECT_THAT(passing(""), testing::ElementsAre("doubled:block_size_x=32,fault=0")) << "the default is the wrong one";
  EXPECT_EQ(passing(R"(, "ValidationThreshold": 1.5)").size(), 2U);
}

TEST(T1, AReferenceIsReadOrRefusedByName) {
  const TemporaryDirectory directory;
  std::vector<float> stored(1000, 0.25F);
  stored.back() = -3;
  directory.write("y.bin", {reinterpret_cast<const char*>(stored.data()), stored.size() * sizeof(float)});
  directory.write("short.bin", "four");
  const auto with = [&](const std::string& members) { return doubled_with({references(members)}, directory / ""); };
  EXPECT_THAT(with(R"("FillType": "BinaryRaw", "DataSource": "y.bin")").arguments[0].answer,
              testing::ElementsAreArray(stored));
  const std::string constant = R"("FillType": "Constant", "FillValue": 4)";
  EXPECT_EQ(with(constant).arguments[0].answer, std::vector<double>(1000, 4));
  EXPECT_EQ(with(constant + R"(, "ValidationMethod": "SideBySideRelativeComparison", "ValidationThreshold": 0.5)").rtol,
            0.5);

  EXPECT_ERROR(with(R"("FillType": "BinaryRaw", "DataSource": "short.bin")"), invalid_argument, "4 bytes",
               "y has 4000");
  EXPECT_ERROR(with(R"("FillType": "Script")"), invalid_argument, "ReferenceArguments[0].FillType is \"Script\"");
  EXPECT_ERROR(with(R"("FillType": "Random")"), invalid_argument, "ReferenceArguments[0].FillType is \"Random\"");
  EXPECT_ERROR(with(constant + R"(, "ValidationMethod": "AbsoluteDifference")"), invalid_argument,
               "AbsoluteDifference");
  EXPECT_ERROR(with(constant + R"(}, {"TargetName": "n")"), invalid_argument, "[1].TargetName is \"n\"");
  EXPECT_ERROR(
      with(constant + R"(, "ValidationThreshold": 1}, {"TargetName": "x", "ValidationThreshold": 2, )" + constant),
      invalid_argument, "one must serve all");
}

TEST(T1, TheGridIsThatOfTheToolsThatWriteIt) {
  using testing::ElementsAre;
  EXPECT_THAT(doubled_with({{R"(["block_size_x"])", "[]"}}).launches[0].grid_div[0], testing::IsEmpty());
  const auto divisors = [](const std::string& size_type) {
    return doubled_with({{R"("C")", R"("CUDA")"}, {R"("ProblemSize": [1000],)", size_type}}).launches[0].grid_div[0];
  };
  EXPECT_THAT(divisors(""), ElementsAre("1")) << "CUDA counts blocks";
  EXPECT_THAT(divisors(R"("GlobalSizeType": "OpenCL",)"), testing::IsEmpty());
  EXPECT_ERROR(divisors(R"("GlobalSizeType": "cuda",)"), invalid_argument, "GlobalSizeType");
}

TEST(T1, TheKernelTakesNoSymbolAndNoLocalMemory) {
  const KernelSpec spec = doubled_with({{R"({"Name": "n")", R"(
      {"Name": "gain", "Type": "float", "MemoryType": "Symbol", "FillValue": 3},
      {"Type": "double", "MemoryType": "Local", "Size": "i + 1"}, {"Name": "n")"},
                                        {R"("Arguments")", R"("SharedMemory": 100, "Arguments")"}});
  EXPECT_THAT(spec.launches[0].arguments.value(), testing::ElementsAre("y", "x", "n"));
  EXPECT_EQ(evaluate(spec.launches[0].shared_bytes).integer(), 164);
  EXPECT_TRUE(spec.arguments.at(2).constant_memory);
  EXPECT_EQ(spec.arguments.at(2).size, "1");
  EXPECT_ERROR(Sandbox().context().device("cpu").plan(spec), invalid_argument, "gain is only in constant memory");
}

TEST(T1, TypesAreHonouredOrRefusedByName) {
  const std::string values = R"j("int", "Values": "[2**i for i in range(5, 7)]")j";
  const auto first = [&](const std::string& typed) { return doubled_with({{values, typed}}).parameters[0].values[0]; };
  EXPECT_EQ(first(R"("int", "Values": "[64 / 2]")"), Config::Value(32));
  EXPECT_EQ(first(R"("float", "Values": "[2, 0.5]")"), Config::Value(2.0));
  EXPECT_EQ(
      doubled_with({{R"("KernelName")", R"("KernelTypeNames": ["float", "4"], "KernelName")"}}).launches[0].kernel_name,
      "doubled<float, 4>");
  EXPECT_ERROR(doubled_with({{R"("float")", R"("float16")"}}), invalid_argument, "16 floats");
  EXPECT_ERROR(doubled_with({{R"("float")", R"("float", "TypeSize": 16)"}}), invalid_argument, "TypeSize is 16");
  EXPECT_ERROR(doubled_with({{"Scalar", "scalar"}}), invalid_argument, "MemoryType is \"scalar\"");
  EXPECT_ERROR(doubled_with({{"WriteOnly", "Write"}}), invalid_argument, "AccessType is \"Write\"");
}

TEST(Spec, NamesThePlaceOfAFault) {
  const auto read = [](const std::string& members) {
    return KernelSpec::from_json(R"({"kernel_name": "k", "kernel_source": "k.c", "arguments": [], )" + members + "}");
  };
  EXPECT_ERROR(read(R"("tune_params": {"a": [1]}, "atol": NaN)"), invalid_argument, "NaN in line 1");
  EXPECT_ERROR(read(R"("tune_params": {"a": [1, 2]}, "default": {"a": 3})"), invalid_argument, "default.a is 3");
  EXPECT_ERROR(read(R"("tune_params": {"a": ["010"]} /* octal */)").space({}), invalid_argument, "would become 10");
  EXPECT_ERROR(read(R"("tune_param": {})"), invalid_argument, "tune_param is unknown", "tune_params");
  EXPECT_ERROR(read(R"("tune_params": [1])"), invalid_argument, "tune_params is [1]", "an object");
  EXPECT_ERROR(read(R"("tune_params": {"a": [1, null]})"), invalid_argument, "tune_params.a[1]");
  EXPECT_ERROR(read(R"("tune_params": {"a": "range(1"})"), invalid_argument, "tune_params.a", "expected");
  EXPECT_ERROR(read(R"("tune_params": {"a": [1], "a": [2]})"), invalid_argument, "'a' stands twice");
  EXPECT_ERROR(read(R"("tune_params": {"a": [1]}, "default": {"b": 1})"), invalid_argument, "default.b");
  EXPECT_ERROR(read(R"("tune_params": {}, "restrictions": ["1", "a >"])"), invalid_argument, "restrictions[1]");
  EXPECT_ERROR(read(R"("tune_params": {}, "launches": [])"), invalid_argument, "kernel_name stands beside");
  EXPECT_ERROR(read(R"("tune_params": {},)"), invalid_argument, "not JSON", "line 1");
  EXPECT_ERROR(KernelSpec::from_json(R"({"name": )" + repeated("[", 100'000)), invalid_argument, "deeper");
  EXPECT_ERROR(KernelSpec::from_json(R"({"cache": {}})"), invalid_argument, "--replay");
}

}  // namespace
}  // namespace strop::test
