#include <array>

#include "tune/helpers.hpp"

namespace strop::test {
namespace {

constexpr int count = 1000;

/// Uses all that a spec can: templates, a header, options, two launches, data and an answer.
KernelSpec two_steps(bool cuda) {
  KernelSpec spec{.name = "pairs",
                  .source = tune_file(cuda ? "kernels/two_steps.cu" : "kernels/two_steps.cc"),
                  .include_paths = {tune_file("kernels/include")},
                  .compiler_options = {"-O3", "-DSTAGING_OFFSET=13000"},
                  .parameters = {{"block_size_x", {32, 64, 96}, 64}, {"loop_unroll_factor", {0, 2}}},
                  .restrictions = {"block_size_x != 96 or loop_unroll_factor == 0"},
                  .problem_size = {"1000"},
                  .launches = {{.kernel_name = "steps::weigh<T, block_size_x>",
                                .shared_bytes = "(13000 + block_size_x) * sizeof_T",
                                .arguments = {{"scratch", "x", "weights", "n"}}},
                               {.kernel_name = "add_pairs",
                                .problem_size = {"n // 2"},
                                .grid_div = {{{"block_size_x", "2"}}},
                                .arguments = {{"sums", "scratch", "scale", "n"}}}},
                  .arguments = {{.name = "sums", .type = "T"},
                                {.name = "x", .type = "T"},
                                {.name = "scratch", .type = "T", .size = "n", .output = true},
                                {.name = "weights", .type = "T", .data = {1, 10}, .constant_memory = cuda},
                                {.name = "scale", .type = "T", .value = "2"},
                                {.name = "n", .type = "int64", .value = "problem_size[0]"}},
                  .types = {"f32"}};
  if (cuda) std::erase(spec.launches[0].arguments.value(), "weights");
  spec.arguments[0].size = "n // 2";
  spec.arguments[0].output = true;
  for (int i = 0; i < count; ++i) spec.arguments[1].data.push_back(i);
  for (int i = 0; i < count; i += 2) spec.arguments[0].answer.push_back(2 * (i + 10 * (i + 1)));
  return spec;
}

class UserKernel : public DeviceTest {
 protected:
  bool on_cuda() const { return device().target().platform == "cuda"; }
};

TEST_P(UserKernel, IsTunedStoredAndLaunched) {
  const KernelSpec spec = two_steps(on_cuda());
  EXPECT_EQ(device().plan(spec).candidate().name(), "pairs:block_size_x=64,loop_unroll_factor=0");
  const Tuning tuning = device().tune(spec);
  ASSERT_EQ(tuning.measurements.size(), 5U);
  for (const Measurement& result : tuning.measurements)
    EXPECT_TRUE(result.ok()) << result.kernel << ": " << result.reason;

  const Device later = sandbox().context().device(GetParam());
  const Plan plan =
      later.plan(spec, {.select = Select::tune, .progress = [](const Progress&) { FAIL() << "it tunes again"; }});
  EXPECT_EQ(plan.source(), Source::database);
  EXPECT_EQ(plan.candidate().name(), tuning.measurements.front().kernel);

  const auto upload = [&](const std::vector<float>& values) {
    Buffer buffer = later.allocate(values.size() * sizeof(float));
    buffer.upload(values.data(), buffer.size());
    return buffer;
  };
  std::vector<float> sums(count / 2);
  const std::array buffers{upload(sums), upload(std::vector<float>(count, 3)), upload(std::vector<float>(count)),
                           upload({1, 4})};
  const std::array<Binding, 4> arrays{{{"sums", buffers[0].data()},
                                       {"x", buffers[1].data()},
                                       {"scratch", buffers[2].data()},
                                       {"weights", buffers[3].data()}}};
  const std::array<Scalar, 1> scale{{{"scale", -0.5}}};
  plan.run(Arguments{arrays, scale});
  buffers[0].download(sums.data(), buffers[0].size());
  EXPECT_THAT(sums, testing::Each(-7.5F));

  const std::array<Scalar, 1> fraction{{{"n", 0.5}}};
  EXPECT_ERROR(plan.run(Arguments{arrays, fraction}), invalid_argument, "n is 0.5", "i64");
  EXPECT_ERROR(plan.run(Arguments{std::span(arrays).first(3)}), invalid_argument, "weights is null");
}

TEST_P(UserKernel, IsHeldToItsAnswerWithinTheTolerance) {
  KernelSpec spec = two_steps(on_cuda()).with_type("double");
  spec.restrictions.emplace_back([](const Config& config) { return config.integer("block_size_x") == 96; });
  spec.arguments[0].answer[7] += 0.25;
  const Tuning tuning = device().tune(spec);
  ASSERT_EQ(tuning.measurements.size(), 1U);
  EXPECT_WORDS(tuning.measurements.front().reason, "sums[7] is 328", "328.25");
  EXPECT_ERROR(device().plan(spec), unsupported, "no config has passed");
  spec.atol = 0.3;
  EXPECT_TRUE(device().tune(spec).measurements.front().ok());
}

TEST_P(UserKernel, TheExampleTunesAndExportsAHeader) {
  const std::string header = sandbox().directory() / "tuned.h";
  const Finished run = run_strop(sandbox(), "search --budget 6 --header",
                                 {header, example_file(on_cuda() ? "transpose.json" : "matmul.json")});
  ASSERT_EQ(run.status, 0) << run;
  std::cout << run.out;
  const std::vector<History> histories = histories_in(sandbox().database());
  ASSERT_EQ(histories.size(), on_cuda() ? 2U : 1U);
  for (const History& history : histories) {
    EXPECT_EQ(history.records.size(), 6U);
    EXPECT_TRUE(history.records.back().measurement.ok()) << history.records.back().measurement.reason;
    const std::string& winner = history.records.front().measurement.kernel;
    const Config config = Config::parse(winner.substr(winner.find(':') + 1));
    std::string macros;
    for (const auto& [name, value] : config.entries())
      macros += "#define " + name + " " + Config::to_string(value) + "\n";
    EXPECT_WORDS(sandbox().directory().read("tuned.h"), macros);
  }
}

INSTANTIATE_TEST_SUITE_P(, UserKernel, testing::Values("cpu", "cuda:0"), platform_name);

class UserLaunch : public DeviceTest {};

TEST_P(UserLaunch, ABlockThatTheGpuCannotHoldFailsAlone) {
  KernelSpec spec = two_steps(true);
  spec.parameters = {{"block_size_x", {64, 2048, 32}}, {"loop_unroll_factor", {2}}};
  const Tuning tuning = device().tune(spec);
  ASSERT_EQ(tuning.measurements.size(), 3U);
  EXPECT_TRUE(tuning.measurements[1].ok()) << tuning.measurements[1].reason;
  EXPECT_WORDS(tuning.measurements[2].reason, "2048 threads in a block");
}

STROP_TEST_ON_CUDA(UserLaunch);

TEST(UserSource, CompilesForAGpuThatIsNotThere) {
  const Sandbox sandbox;
  Context::Options options = sandbox.options();
  options.cache_directory = sandbox.directory() / "cache";
  const auto compile = [&](const KernelSpec& spec) {
    return Context(options).architecture("sm_90").compile(spec).name();
  };
  const KernelSpec transpose = KernelSpec::load(example_file("transpose.json"));
  if (Context(options).registry().filtered({.platform = "cuda"}).families.empty()) GTEST_SKIP() << "built without CUDA";
  EXPECT_EQ(compile(transpose.with_type("f64")), "transpose:block_size_x=32,block_size_y=8,padding=0");
  KernelSpec spec = two_steps(true);
  EXPECT_EQ(compile(spec), "pairs:block_size_x=64,loop_unroll_factor=0");
  KernelSpec faulty = spec;
  faulty.source = tune_file("kernels/faulty.cu");
  faulty.parameters = {{"fault", {7}}};
  faulty.restrictions.clear();
  faulty.launches = {{.kernel_name = "doubled"}};
  EXPECT_EQ(compile(faulty), "pairs:fault=7");
  spec.launches[1].kernel_name = "missing";
  EXPECT_ERROR(compile(spec), compile_failed, "missing");

  // A header of the same name in the current folder is not the source's.
  std::filesystem::create_directory(sandbox.directory() / "own");
  sandbox.directory().write("own/step.h", "");
  sandbox.directory().write("step.h", "#error the current folder's\n");
  faulty.source = sandbox.directory().write("own/step.cu", "#include \"step.h\"\n__global__ void doubled() {}");
  const std::filesystem::path current = std::filesystem::current_path();
  std::filesystem::current_path(sandbox.directory() / "");
  EXPECT_NO_THROW(compile(faulty));
  std::filesystem::current_path(current);

  options.never_compile = true;
  EXPECT_NO_THROW(compile(transpose.with_type("f64")));
  EXPECT_ERROR(compile(transpose.with_type("f32")), unsupported, "compiling is off");
}

class UserSpec : public testing::Test {
 protected:
  /// A kernel that sets each element of y to the macro `amount`, which a header defines.
  KernelSpec spec(std::string_view amount = "1") {
    directory().write("amount.h", "#define amount " + std::string(amount) + "\n");
    return {.source = directory().write(
                "fill.c", "#include \"amount.h\"\nvoid fill(int* y) { for (int i = 0; i < 4; ++i) y[i] += amount; }"),
            .parameters = {{"p", {1, 2}}},
            .launches = {{.kernel_name = "fill"}},
            .arguments = {{.name = "y", .type = "int", .size = "4", .value = "5", .output = true}}};
  }

  const Sandbox& sandbox() const { return sandbox_; }
  const TemporaryDirectory& directory() const { return sandbox_.directory(); }
  Device cpu() const { return sandbox_.context().device("cpu"); }

 private:
  Sandbox sandbox_;
};

TEST_F(UserSpec, AnOutputThatIsReadTooStartsAfreshForEachConfig) {
  KernelSpec accumulating = spec();
  accumulating.arguments[0].answer = {6, 6, 6, 6};
  EXPECT_TRUE(cpu().tune(accumulating).measurements.at(1).ok());
}

TEST_F(UserSpec, AChangedHeaderVoidsTheTimesButNotTheChoice) {
  const std::string winner = cpu().tune(spec()).measurements.front().kernel;
  KernelSpec wider = spec();
  wider.parameters[0].values.emplace_back(3);
  const KernelSpec changed = spec("2");
  const Plan plan = cpu().plan(changed);
  EXPECT_EQ(plan.source(), Source::database);
  EXPECT_EQ(plan.candidate().name(), winner);
  EXPECT_EQ(cpu().tune(changed).evaluations, 2U);
  EXPECT_EQ(cpu().tune(wider).evaluations, 1U) << "more values do not void the others";
}

TEST_F(UserSpec, AHurriedOrANarrowSearchIsNotTheLastWord) {
  cpu().plan(spec(), {.select = Select::tune, .budget = {.seconds = 0}});
  const std::string winner = cpu().plan(spec(), {.select = Select::tune}).candidate().name();
  const std::filesystem::path path = directory() / "tuning.db";
  History history = histories_in(path).at(0);
  ASSERT_GT(history.records.size(), 1U);
  // As a later search would leave it, of a space that had only this config.
  Record& loser = history.records.at(1);
  loser = {{.kernel = loser.measurement.kernel, .us = 1e6}, loser.version, true, history.records[0].tuned_at + 1};
  DatabaseFile(path, DatabaseFile::Mode::write).add({history});
  EXPECT_EQ(cpu().plan(spec()).candidate().name(), winner);
}

TEST_F(UserSpec, AnEditToAHeaderIsSeenHoweverItIsReached) {
  struct Route {
    std::string opening;
    std::vector<std::string> options{};
  };
  const std::string folder = directory() / "parts";
  std::filesystem::create_directory(folder);
  directory().write("names.h", "#define TEXT(x) #x\n#define NAME(x) TEXT(x)\n#define PASTE(a, b) a##b\n");
  const std::vector<Route> routes{
      {"#define HEADER \\\n \"parts/step_2.h\"\n#include HEADER"},
      {"#include \"names.h\"\n#define STEP(n) PASTE(step_, n)\n#include NAME(STEP(p).h)", {"-isystem", folder}},
      {"#include HEADER", {"-DHEADER=\"" + folder + "/step_2.h\""}},
      {"", {"-include", folder + "/step_2.h"}}};
  for (const auto& [opening, options] : routes) {
    KernelSpec reaching = spec();
    directory().write("fill.c", opening + "\nvoid fill(int* y) { for (int i = 0; i < 4; ++i) y[i] += amount; }");
    reaching.compiler_options = options;
    reaching.parameters[0].values = {2};
    reaching.arguments[0].answer = {6, 6, 6, 6};
    directory().write("parts/step_2.h", "#define amount 1\n");
    EXPECT_TRUE(cpu().tune(reaching).measurements.at(0).ok()) << opening;
    directory().write("tuned.h", opening);
    EXPECT_EQ(cpu().tune(reaching).evaluations, 0U) << opening;
    directory().write("parts/step_2.h", "#define amount 2\n");
    EXPECT_EQ(cpu().tune(reaching).measurements.at(0).outcome, Outcome::wrong_result) << opening;
  }
}

TEST_F(UserSpec, AnotherDefaultJudgesEveryConfigAgain) {
  KernelSpec differing = spec("p");
  for (const int usual : {1, 2}) {
    differing.parameters[0].default_value = usual;
    EXPECT_EQ(cpu().tune(differing).measurements.at(0).kernel, "fill:p=" + std::to_string(usual));
  }
}

TEST_F(UserSpec, ARealValueStaysReal) {
  directory().write("half.c", "void half(float* y) { *y = 1 / scale; }");
  const KernelSpec half = KernelSpec::from_json(
      R"({"kernel_name": "half", "kernel_source": "half.c", "tune_params": {"scale": [2.0]}, "default": {"scale": 2},
          "arguments": [{"name": "y", "type": "float", "size": 1, "answer": [0.5]}]})",
      directory() / "");
  const Measurement result = cpu().tune(half).measurements.at(0);
  EXPECT_EQ(result.kernel, "half:scale=2.0");
  EXPECT_TRUE(result.ok()) << result.reason;
}

TEST_F(UserSpec, AnEmptyValueDefinesItsMacroAsNothing) {
  KernelSpec signs = spec("sign 1");
  signs.parameters = {{"sign", {"-", ""}}};
  signs.arguments[0].answer = {6, 6, 6, 6};
  EXPECT_TRUE(result_of(cpu().tune(signs), "fill:sign=").ok());
  EXPECT_EQ(cpu().plan(signs).candidate().name(), "fill:sign=");
}

TEST_F(UserSpec, ABuildThatWasNotAllowedIsNotHeldAgainstItsConfig) {
  KernelSpec answered = spec();
  answered.arguments[0].answer = {6, 6, 6, 6};
  Context::Options options = sandbox().options();
  options.never_compile = true;
  EXPECT_WORDS(Context(options).device("cpu").tune(answered).measurements.at(0).reason, "compiling is off");
  EXPECT_NO_THROW(cpu().plan(answered));
}

TEST_F(UserSpec, TheReferenceDecidesWhichConfigsAreRight) {
  KernelSpec differing = spec("p");
  differing.reference = {{"p", 2}};
  const Tuning tuning = cpu().tune(differing);
  EXPECT_TRUE(result_of(tuning, "fill:p=2").ok());
  EXPECT_WORDS(result_of(tuning, "fill:p=1").reason, "y[0] is 6, but 7 is expected");
  EXPECT_EQ(cpu().plan(differing, {.kernel = "fill:p=1"}).source(), Source::named);
  EXPECT_ERROR(cpu().plan(differing, {.kernel = "fill:p=9"}), invalid_argument, "no candidate", "fill:p=1");
}

TEST_F(UserSpec, ArraysComeFromNpyFilesWithAllTheirBits) {
  const auto npy = [&](std::string_view name, std::int32_t value) {
    const std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (2, 2), }\n";
    std::string bytes = std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header;
    for (int index = 0; index < 4; ++index) bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    directory().write(name, bytes);
  };
  npy("before.npy", 16'777'217);
  npy("after.npy", 16'777'219);
  spec("p");
  const auto file = directory().write(
      "spec.json", R"({"kernel_name": "fill", "kernel_source": "fill.c", "tune_params": {"p": [1, 2, 3]},
      "arguments": [{"name": "y", "type": "int32", "data": "before.npy", "answer": "after.npy"}]})");
  const Tuning tuning = cpu().tune(KernelSpec::load(file));
  EXPECT_EQ(tuning.measurements.at(0).kernel, "fill:p=2");
  EXPECT_FALSE(tuning.measurements.at(1).ok());
}

TEST_F(UserSpec, IntegersKeepAllTheirBits) {
  const std::string header = "{'descr': '<u8', 'fortran_order': False, 'shape': (1,), }\n";
  directory().write("largest.npy", std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' +
                                       header + std::string(8, '\xff'));
  directory().write("odd.c", R"(void odd(long* y, long* listed, unsigned long* stored, long* filled, long scalar) {
      y[0] = *listed % 10, y[1] = *stored % 10, y[2] = *filled % 10, y[3] = scalar % 10, y[4] = *listed - p; })");
  const KernelSpec odd = KernelSpec::from_json(
      R"({"kernel_name": "odd", "kernel_source": "odd.c", "tune_params": {"p": [0, 1]}, "atol": 0.5, "arguments": [
          {"name": "y", "type": "i64", "size": 5, "answer": [3, 5, 3, 7, 9007199254740993]},
          {"name": "listed", "type": "i64", "data": [9007199254740993]},
          {"name": "stored", "type": "u64", "data": "largest.npy"},
          {"name": "filled", "type": "i64", "size": 1, "value": "2**53 + 1"},
          {"name": "scalar", "type": "i64", "value": 9223372036854775807}]})",
      directory() / "");
  const Tuning tuning = cpu().tune(odd);
  EXPECT_EQ(result_of(tuning, "odd:p=0").reason, "");
  EXPECT_EQ(result_of(tuning, "odd:p=1").reason, "y[4] is 9007199254740992, but 9007199254740993 is expected");
}

TEST_F(UserSpec, AFaultInTheSpecIsNamed) {
  const auto tune = [&](const std::function<void(KernelSpec&)>& change) {
    KernelSpec changed = spec();
    change(changed);
    cpu().tune(changed);
  };
  EXPECT_ERROR(tune([](KernelSpec& s) { s.source = "absent.c"; }), invalid_argument, "absent.c", "No such file");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.language = "OpenCL"; }), unsupported, "opencl", "CUDA, HIP, C or C++");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.language = "CUDA"; }), unsupported, "needs a cuda device");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.types = {"f32", "f64"}; }), invalid_argument, "with_type");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.restrictions = {"p > 2"}; }), invalid_argument, "leave no config");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.reference = {{"p", 3}}; }), invalid_argument, "p=3", "not a legal");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.parameters[0].values = {"a,b"}; }), invalid_argument, "a,b", "comma");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.parameters[0].name = "2p"; }), invalid_argument, "2p", "identifier");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.arguments[0].output = false; }), invalid_argument, "nothing to check");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.arguments[0].type = "real"; }), invalid_argument, "'real' is not a type");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.arguments[0].size = "2 - 3"; }), invalid_argument, "size of y", "-1");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.arguments[0].value = "2**31"; }), invalid_argument, "y", "i32");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.arguments[0].answer = {1}; }), invalid_argument, "4 elements", "has 1");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.arguments[0].size = "2**39"; }), out_of_memory, "cannot allocate");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.arguments[0].type = "float"; }), compile_failed, "incompatible pointer");
  EXPECT_ERROR(tune([](KernelSpec& s) { s.launches[0].arguments = {{"z"}}; }), invalid_argument, "takes z");
  const ScopedVariable compiler("CXX", "no-such-compiler");
  EXPECT_ERROR(cpu().tune(spec()), unsupported, "no-such-compiler", "CXX");
}

TEST_F(UserSpec, TheHeaderBuildsTheKernelWithoutStrop) {
  directory().write("size.c", "void size(int* y) { *y = width * sizeof(T); }");
  const auto file =
      directory().write("spec.json", R"({"kernel_name": "size", "kernel_source": "size.c", "types": ["f32", "f64"],
      "tune_params": {"width": [2, 4]}, "restrictions": ["width * sizeof_T == 16"],
      "arguments": [{"name": "y", "type": "int", "size": 1, "answer": [16]}]})");
  ASSERT_EQ(run_strop(sandbox(), "search --header", {directory() / "tuned.h", file}).status, 0);
  const auto width = [&](const std::string& option) {
    return Process({"c++", "-E", "-P", "-x", "c", option, "-include", directory() / "tuned.h", "-"}, "width")
        .wait()
        .out;
  };
  EXPECT_EQ(std::stoi(width("-DUNRELATED")), 4);
  EXPECT_EQ(std::stoi(width("-DSTROP_TYPE_f64")), 2);
  EXPECT_WORDS(run_strop(sandbox(), "search --header", {directory() / "size.c", file}).err, "would be written over");
}

TEST_F(UserSpec, AConstantThatIsSetReachesTheParameters) {
  const auto file = directory().write("spec.json", R"json({"kernel_name": "k", "kernel_source": "k.c", "arguments": [],
      "constants": {"most": 4}, "tune_params": {"p": "range(most)"}})json");
  EXPECT_WORDS(run_strop(sandbox(), "search --dry-run --json --set most=77", {file}).out, R"("configs": 77)");
  EXPECT_WORDS(run_strop(sandbox(), "search --dry-run --set least=1", {file}).err, "no constant named least");
}

TEST_F(UserSpec, TheExampleProgramLaunchesTheWinner) {
  const ScopedVariable database("STROP_DB", sandbox().database());
  const Finished run = Process({binary_directory() / "example_search", example_file("matmul.json")}).wait();
  EXPECT_EQ(run.status, 0) << run;
  EXPECT_WORDS(run.out, histories_in(sandbox().database()).at(0).records.at(0).measurement.kernel, "gives 1152");
}

}  // namespace
}  // namespace strop::test
