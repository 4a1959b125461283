// Every family through NVRTC, which needs no GPU.
#include <gmock/gmock.h>

#include <set>

#include "dispatch/dispatcher.hpp"
#include "operations/list.hpp"
#include "runtime/parallel.hpp"
#include "support/compilations.hpp"
#include "support/errors.hpp"
#include "support/typical.hpp"

namespace strop::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::vector<std::string>& layers = typical_layers;

const std::vector<std::string> more_layers{
    "conv n=32 c=256 h=14 w=14 k=1024 dtype=f16 epilogue=bias_add_relu",
    "conv n=1 c=512 h=7 w=7 k=512 r=3 s=3 pad=1 dtype=f16 epilogue=bias_relu",
    "conv n=32 c=512 h=28 w=28 k=512 r=3 s=3 stride=2 pad=1 groups=32 dtype=f16 epilogue=bias_relu",
    "conv n=32 c=144 h=56 w=56 k=144 r=3 s=3 pad=1 groups=144 dtype=f16 epilogue=bias_relu6",
    "conv n=2 c=64 d=16 h=32 w=32 k=64 t=3 r=3 s=3 pad=1 dtype=bf16 epilogue=bias_silu",
    "conv n=32 c=64 h=56 w=56 k=64 r=3 s=3 pad=1 layout=nchw",
    "conv n=32 c=64 h=56 w=56 k=64 r=3 s=3 pad=1 layout=nchw dtype=f16",
    "conv n=32 c=144 h=56 w=56 k=144 r=3 s=3 pad=1 groups=144 layout=nchw dtype=f16 epilogue=bias_relu6",
    "conv n=16 c=256 h=28 w=28 k=256 r=13 s=13 pad=6 groups=256 dtype=f16 epilogue=bias",
    "conv n=16 c=3 h=299 w=299 k=32 r=3 s=3 stride=2 dtype=f16 epilogue=bias_relu",
    "conv n=8 c=108 d=16 h=28 w=28 k=108 t=3 r=3 s=3 pad=1 groups=108 dtype=f16 epilogue=bias_silu",
    "conv_backward_weight n=32 c=96 h=56 w=56 k=96 r=51 s=5 pad_h=25 pad_w=2 groups=96 dtype=f16",
    "conv n=1 c=64 h=540 w=960 k=64 r=3 s=3 pad=1 dtype=f16 epilogue=bias_add_silu",
    "conv n=1 c=128 h=768 w=768 k=3 r=3 s=3 pad=1 dtype=bf16 epilogue=bias",
    "conv n=4 c=128 d=16 h=28 w=28 k=128 t=3 r=3 s=3 pad=1 groups=16 dtype=f16",
    "gemm m=64 n=4096 k=4096 layout=nt epilogue=bias_gelu",
    "gemm m=16 n=4096 k=4096",
    "gemm m=16 n=4096 k=14336 layout=nt dtype=bf16",
    "gemm m=4095 n=4095 k=4095 layout=tn dtype=f16 epilogue=bias_add_gelu",
    "gemm m=4096 n=4096 k=4096 layout=nt tf32=1",
};

/// A convolution, followed by a batch norm whose vectors are not constant and by a gate.
Problem with_batch_norm(const Problem& layer) {
  detail::Description description = detail::Description::of(layer);
  for (const char* name : {"arg0", "arg1", "arg2", "arg3"})
    description.operands.push_back({name, layer.tensor("bias")});
  description.attributes.push_back({"program",
                                    {},
                                    "add(arg0,1e-5);sqrt($1);divide(arg1,$2);multiply(arg2,$3);subtract(arg3,$4);"
                                    "multiply($0,$3);add($6,$5);sigmoid($7);multiply($7,$8)"});
  return detail::make_problem(description);
}

/// A gate, a scale on the input, and statistics on their way from a convolution to a norm.
std::vector<Problem> fusions() {
  const auto with = [](const char* words, const Operand& added) {
    detail::Description description = detail::Description::of(problem_of(words));
    description.operands.push_back(added);
    return detail::make_problem(description);
  };
  const Operand statistics{"statistics", {f32, {1, 16384, 32, 2}}};
  return {detail::make_problem({"gemm",
                                {{"a", {bf16, {2048, 4096}}}, {"b", column_major(bf16, {4096, 22016})}},
                                {{"activation", {}, "silu"}, {"gated", {1}}}}),
          with("conv n=32 c=144 h=56 w=56 k=24 dtype=f16 epilogue=bias", {"x_scale", {f16, {32, 144}}}),
          with("conv n=1 c=128 h=512 w=512 k=128 r=3 s=3 pad=1 dtype=bf16 epilogue=bias_add", statistics),
          with("group_norm n=1 c=128 h=512 w=512 groups=32 dtype=bf16 weight=1 epilogue=bias_silu", statistics)};
}

class EachArchitecture : public testing::TestWithParam<std::string> {};

TEST_P(EachArchitecture, CompilesEveryFamilyWithoutSpillsInItsDefaultConfig) {
  Compilations compilations;
  const Device device = compilations.architecture(GetParam());
  std::vector<std::string> problems = layers;
  if (GetParam() == "sm_90" && !low_effort()) problems.insert(problems.end(), more_layers.begin(), more_layers.end());

  // Each problem's own choice, and each family's choice for the first problem that it takes.
  std::vector<std::pair<Problem, std::string>> jobs;
  std::set<std::string> left_out;
  jobs.reserve(problems.size());
  for (const std::string& words : problems) jobs.emplace_back(problem_of(words), "");
  for (const FamilyInfo& family :
       Sandbox().context().registry().filtered({.platform = "cuda", .engine = Engine::native}).families) {
    const auto taken = std::ranges::find_if(layers, [&](const std::string& words) {
      const Problem problem = problem_of(words);
      return std::ranges::count(family.operations, problem.operation()) != 0 &&
             !device.explain(problem, {.kernel = family.name}).ranking.empty();
    });
    if (taken != layers.end()) {
      jobs.emplace_back(problem_of(*taken), family.name);
    } else if (std::ranges::count(family.operations, "conv") + std::ranges::count(family.operations, "gemm") != 0) {
      left_out.insert(family.name);
    }
  }
  for (const Problem& problem : typical_operations()) {
    jobs.emplace_back(problem, "");
    const bool defined =
        problem.operation() == "pointwise" ||
        (GetParam() == "sm_90" && (problem.operation().ends_with("norm") || problem.operation() == "pool"));
    if (defined) jobs.emplace_back(problem, "cuda_definition");
  }
  if (GetParam() == "sm_90") {
    for (const Problem& problem : fusions()) jobs.emplace_back(problem, "");
    for (const std::size_t layer : {0, 1, 2}) jobs.emplace_back(with_batch_norm(problem_of(layers[layer])), "");
    jobs.emplace_back(Merge{{DType::i128, {1 << 22}}, {DType::i128, {1 << 22}, {-1}}}, "cuda_merge");
    jobs.emplace_back(Merge{{DType::f64, {1 << 22}}, {DType::f64, {1 << 22}}}, "cuda_merge");
    jobs.emplace_back(jobs.back().first, "cuda_merge_reference");
  }
  detail::for_each_index(jobs.size(),
                         [&](std::size_t index) { device.compile(jobs[index].first, {.kernel = jobs[index].second}); });

  std::set<std::string> expected;
  if (GetParam() != "sm_90") expected = {"sm90_gemm", "sm90_stream"};
  if (GetParam() == "sm_75")
    expected.insert({"cuda_mma_gemm", "cuda_mma_stream", "cuda_grouped", "cuda_banded", "cuda_stem"});
  EXPECT_EQ(left_out, expected);
  EXPECT_GE(compilations.count(), std::ssize(layers));
  EXPECT_THAT(compilations.notes, Each(Not(HasSubstr("spill"))));
  EXPECT_THAT(compilations.warnings, IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(, EachArchitecture, testing::Values("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_120"),
                         [](const auto& info) { return info.param; });

TEST(Compiling, BlackwellsOtherChipsAndSuffixesAreKnown) {
  const Sandbox sandbox;
  for (const std::string name : {"sm_103", "sm_110", "sm_121", "sm_90a", "sm_100f"}) {
    const Device device = sandbox.context().architecture(name);
    EXPECT_EQ(device.target().architecture, name.substr(0, name.find_last_of("0123456789") + 1));
    EXPECT_THAT(device.explain(problem_of(layers.front())).ranking, Not(IsEmpty())) << name;
  }
  EXPECT_ERROR(sandbox.context().architecture("sm_91"), invalid_argument, "sm_91", "sm_121");
}

TEST(Compiling, DenseProblemsYieldWhereNoFamilyHasTheTensorCores) {
  const Sandbox sandbox;
  for (const std::string name : {"sm_75", "sm_80", "sm_90", "sm_100", "sm_103", "sm_110", "sm_120"}) {
    const auto yields = [&](std::size_t layer) {
      return sandbox.context()
          .architecture(name)
          .explain(problem_of(layers[layer]))
          .ranking.at(0)
          .candidate.estimate.yields;
    };
    const bool foreign = name == "sm_75" || name.starts_with("sm_10") || name == "sm_110";
    EXPECT_EQ(yields(0), foreign) << name;
    EXPECT_EQ(yields(4), foreign) << name;
    EXPECT_FALSE(yields(2) || yields(5)) << name;  // Depthwise, and f32.
  }
}

TEST(Compiling, ASpillIsReported) {
  Compilations compilations;
  compilations.architecture("sm_90").compile(
      problem_of("conv n=65536 c=63 d=64 h=64 w=64 k=255 t=3 r=3 s=3 pad=1 layout=ndhwc epilogue=bias_add_gelu"),
      {.kernel = "cuda_general:tile_m=256,tile_n=128,tile_k=8,thread_m=16,thread_n=8,split=1"});
  EXPECT_THAT(compilations.notes, testing::Contains(HasSubstr("spill")));
}

/// Sizes grow by an eighth, or by `step` once that is less.
std::ptrdiff_t compilations_for_sizes(const std::string& words, int largest, int step) {
  Compilations compilations;
  const Device device = compilations.architecture("sm_90");
  std::vector<Problem> problems;
  for (int size = 1; size <= largest; size += std::min(step, 1 + size / 8)) {
    problems.push_back(problem_of(words + std::to_string(size)));
  }
  detail::for_each_index(problems.size(), [&](std::size_t index) { device.compile(problems[index]); });
  return compilations.count();
}

TEST(Compiling, ADozenBinariesServeEveryNumberOfRows) {
  const int step = low_effort() ? 1024 : 61;
  EXPECT_LE(compilations_for_sizes("gemm n=4096 k=4096 layout=nt dtype=bf16 m=", 4096, step), 12);
  if (low_effort()) return;
  EXPECT_LE(compilations_for_sizes("gemm n=768 k=3072 dtype=f16 epilogue=bias m=", 4096, step), 12);
  EXPECT_LE(compilations_for_sizes("gemm n=4096 k=4096 layout=nt m=", 4096, step), 12);
  for (const std::string form :
       {"dtype=e4m3 a_scale=1x128 b_scale=128x128", "dtype=i8", "dtype=bf16 b_dtype=u4 b_scale=128x1"})
    EXPECT_LE(compilations_for_sizes("gemm n=6144 k=4096 " + form + " m=", 4096, 3 * step), 12) << form;
}

TEST(Compiling, AHandfulOfBinariesServeEveryBatchSize) {
  const int largest = low_effort() ? 4 : 1000;
  EXPECT_LE(compilations_for_sizes("conv c=128 h=28 w=28 k=128 r=3 s=3 pad=1 dtype=f16 n=", largest, 50), 8);
  EXPECT_LE(compilations_for_sizes("conv c=96 h=28 w=28 k=96 r=3 s=3 pad=1 groups=96 dtype=f16 n=", largest, 50), 8);
  EXPECT_LE(
      compilations_for_sizes("conv c=96 h=28 w=28 k=96 r=3 s=3 pad=1 groups=96 dtype=f16 layout=nchw n=", largest, 50),
      8);
  EXPECT_LE(compilations_for_sizes("conv c=3 h=224 w=224 k=32 r=3 s=3 pad=1 stride=2 dtype=f16 n=", largest, 50), 8);
}

TEST(Compiling, AHandfulOfBinariesServeEveryImageSize) {
  const int largest = low_effort() ? 4 : 512;
  const auto count = [&](const std::string& layer) {
    return compilations_for_sizes("conv n=8 r=3 s=3 pad=1 dtype=f16 " + layer + " h=56 w=", largest, 37);
  };
  EXPECT_LE(count("c=128 k=128"), 8);
  EXPECT_LE(count("c=96 k=96 groups=96"), 8);
  EXPECT_LE(count("c=3 k=32 stride=2"), 12);  // A stem's tile follows the width.
}

TEST(Compiling, AGrowingLengthOfKeysCompilesNothing) {
  EXPECT_EQ(
      compilations_for_sizes("attention dtype=bf16 heads=32 kv_heads=8 queries=1 head_dim=128 keys=", 40'000, 9000), 1);
}

TEST(Compiling, ADozenBinariesServeEveryLengthOfPrompt) {
  const int largest = low_effort() ? 8 : 8000;
  EXPECT_LE(
      compilations_for_sizes("attention dtype=bf16 heads=32 kv_heads=8 head_dim=128 causal=1 queries=", largest, 500),
      12);
}

TEST(Compiling, ASpecialisedBinaryServesOneSizeAndIsFoundAgain) {
  Compilations compilations;
  const std::string layer = "conv c=64 h=28 w=28 k=64 r=3 s=3 pad=1 dtype=f16 n=";
  const Candidate general = compilations.architecture("sm_90").compile(problem_of(layer + "32")).at(0);
  const auto count_after = [&](const std::string& kernel, const std::string& images) {
    compilations.architecture("sm_90").compile(problem_of(layer + images), {.kernel = kernel});
    return compilations.count();
  };
  EXPECT_EQ(count_after(general.name(), "33"), 1);
  EXPECT_EQ(count_after(general.name() + ",specialise=1", "32"), 2);
  EXPECT_EQ(count_after(general.name() + ",specialise=1", "33"), 3);
  EXPECT_EQ(count_after(general.name() + ",specialise=1", "32"), 3);
  EXPECT_THAT(compilations.notes, Each(Not(HasSubstr("spill"))));
}

TEST(Compiling, EverySuiteRowHasAKernelWithNoWorkspace) {
  const Sandbox sandbox;
  const Device device = sandbox.context().architecture("sm_90");
  for (const std::string suite : {"conv", "gemm", "conv_backward", "conv_other"}) {
    const std::vector<formats::Row> rows =
        formats::read_workload({{source_directory() / "bench/workloads" / (suite + ".csv")}}).rows();
    ASSERT_FALSE(rows.empty()) << suite;
    for (std::size_t index = 0; index < rows.size(); index += low_effort() ? 12 : 1) {
      const Explanation why = device.explain(rows[index].problem, {.engines = Engines::native, .workspace_limit = 0});
      ASSERT_FALSE(why.ranking.empty()) << rows[index].name;
      EXPECT_EQ(why.ranking.front().candidate.estimate.workspace_bytes, 0) << rows[index].name;
    }
  }
}

TEST(Compiling, AnUntunedSpaceLacksOnlyWhatIsForTuning) {
  const Sandbox sandbox;
  const Device device = sandbox.context().architecture("sm_90");
  std::vector<Problem> problems = fusions();
  for (const std::string suite : {"conv", "gemm", "conv_backward", "conv_other", "gemm_quantised"}) {
    const std::vector<formats::Row> rows =
        formats::read_workload({{source_directory() / "bench/workloads" / (suite + ".csv")}}).rows();
    for (std::size_t index = 0; index < rows.size(); index += low_effort() ? 12 : 1)
      problems.push_back(rows[index].problem);
  }
  std::set<std::string> shortened;
  for (const Problem& problem : problems) {
    const detail::Task task(device.dispatcher().processor(), problem);
    for (const detail::Family* family : device.dispatcher().families()) {
      const FamilyInfo& info = family->info();
      if (info.engine == Engine::vendor || std::ranges::count(info.operations, problem.operation()) == 0 ||
          !family->refusal(task).empty())
        continue;
      const auto usable = [&](const std::vector<Config>& space) {
        std::vector<std::string> names;
        for (const Candidate& each : family->candidates(task, space)) {
          if (!each.estimate.tuned_only) names.push_back(each.name());
        }
        return names;
      };
      const std::vector<Config> whole = family->space(task);
      const std::vector<Config> untuned = family->untuned_space(task);
      EXPECT_EQ(usable(untuned), usable(whole)) << problem.key();
      if (untuned.size() < whole.size()) shortened.insert(info.name);
    }
  }
  EXPECT_THAT(shortened, testing::IsSupersetOf({"sm90_gemm", "cuda_mma_gemm"}));
}

TEST(Compiling, NoSuiteRowFallsToTheGeneralFamily) {
  const Sandbox sandbox;
  const Device device = sandbox.context().architecture("sm_90");
  const std::string folder = source_directory() / "bench/workloads";
  const std::vector<formats::Row> rows = formats::read_workload({{folder + "/conv.csv", folder + "/gemm.csv"}}).rows();
  ASSERT_EQ(rows.size(), 96 + 49);
  for (std::size_t index = 0; index < rows.size(); index += low_effort() ? 12 : 1) {
    EXPECT_NE(device.explain(rows[index].problem).ranking.at(0).candidate.family, "cuda_general") << rows[index].name;
  }
}

TEST(Compiling, EveryDirectionAndLayoutIsOnTensorCoresWithLittleWorkspace) {
  const Sandbox sandbox;
  const Device device = sandbox.context().architecture("sm_90");
  const std::string folder = source_directory() / "bench/workloads";
  for (const formats::Row& row :
       formats::read_workload({{folder + "/conv_backward.csv", folder + "/conv_other.csv"}}).rows()) {
    const Candidate choice = device.explain(row.problem).ranking.at(0).candidate;
    const bool single = row.problem.operands().front().tensor.dtype == f32 &&
                        std::ranges::count(row.problem.attributes(), "tf32", &Attribute::name) == 0;
    std::int64_t tensor_bytes = 0;
    for (const Operand& operand : row.problem.operands()) tensor_bytes += footprint(operand.tensor).bytes();
    EXPECT_TRUE(single || choice.family != "cuda_general") << row.name;
    EXPECT_LE(choice.estimate.workspace_bytes, tensor_bytes + (64 << 20)) << row.name;
  }
}

TEST(Compiling, SmallGroupsInSinglePrecisionDoNotFallToTheGeneralFamily) {
  const Sandbox sandbox;
  const Device device = sandbox.context().architecture("sm_90");
  for (const std::string operation : {"conv", "conv_backward_data", "conv_backward_weight"}) {
    for (const char* words :
         {" r=3 s=3 groups=128", " r=7 s=7 groups=128 layout=nchw", " r=3 s=3 stride=2 groups=32"}) {
      const Problem problem = problem_of(operation + " n=32 c=128 h=56 w=56 k=128" + words);
      EXPECT_EQ(device.explain(problem).ranking.at(0).candidate.family, "cuda_channelwise") << problem.key();
    }
  }
}

TEST(Compiling, AwkwardLayersGetAFamilyOfTheirOwn) {
  const Sandbox sandbox;
  const Device device = sandbox.context().architecture("sm_90");
  const auto choice = [&](const std::string& words) {
    return device.explain(problem_of(words)).ranking.at(0).candidate;
  };
  const std::string depthwise = " n=16 c=128 h=56 w=56 k=128 groups=128 dtype=f16";
  for (const char* filter : {" r=13 s=13 pad=6", " r=31 s=31 pad=15"}) {
    EXPECT_EQ(choice("conv" + depthwise + filter).family, "cuda_banded") << filter;
    EXPECT_EQ(choice("conv_backward_data" + depthwise + filter).family, "cuda_banded") << filter;
    EXPECT_EQ(choice("conv_backward_weight" + depthwise + filter).family, "cuda_channelwise") << filter;
  }
  EXPECT_EQ(choice("conv" + depthwise + " r=3 s=3 pad=1 layout=nchw").estimate.workspace_bytes, 0);
  EXPECT_EQ(choice("conv n=16 c=96 h=56 w=56 k=96 r=3 s=3 groups=32 dtype=f16").family, "cuda_channelwise");
  for (const std::string operation : {"conv", "conv_backward_data", "conv_backward_weight"}) {
    const std::string half = operation + " dtype=f16 n=8";
    EXPECT_EQ(choice(half + " c=108 d=16 h=28 w=28 k=108 t=3 r=3 s=3 pad=1 groups=108").family, "cuda_channelwise");
    EXPECT_NE(choice(half + " c=96 h=56 w=56 k=96 r=51 s=5 pad_h=25 pad_w=2 groups=96").family, "cuda_general");
    EXPECT_EQ(choice(half + " c=1 w=160000 k=1026 s=1024 stride=256").family, "sm90_gemm") << operation;
    EXPECT_EQ(choice(half + " c=3 h=224 w=224 k=768 r=16 s=16 stride=16").family, "sm90_gemm") << operation;
  }
  EXPECT_EQ(choice("gemm m=1 n=4096 k=4096 layout=nt").family, "cuda_skinny");
  EXPECT_EQ(choice("gemm m=4096 n=1 k=4096").family, "cuda_skinny");
}

TEST(Compiling, AFormThatMayHelpIsOnlyAChoice) {
  const Sandbox sandbox;
  const Device device = sandbox.context().architecture("sm_90");
  const Problem problem = problem_of("conv_backward_data n=32 c=8 k=256 h=224 w=224 r=8 s=8 stride=4 pad=4 dtype=f16");
  EXPECT_THAT(device.explain(problem).ranking.at(0).candidate.name(), HasSubstr("convert=1"));
  EXPECT_EQ(device.explain(problem, {.workspace_limit = 0}).ranking.at(0).candidate.family, "sm90_gemm");
}

TEST(Compiling, RefusalsGiveTheValueAndTheRule) {
  const Sandbox sandbox;
  const Device device = sandbox.context().architecture("sm_90");
  const auto reason = [&](const std::string& family, const std::string& words) {
    return device.explain(problem_of(words + " dtype=f16"), {.kernel = family}).refusals.at(0).reason;
  };
  // Padding these channels would take too much workspace, so the reason is that for the problem as it is.
  EXPECT_EQ(reason("sm90_gemm", "conv c=3 h=9000 w=9000 k=8 r=3 s=3 stride=2"),
            "needs channels in multiples of 8, got 3");
  EXPECT_WORDS(reason("sm90_gemm", "conv c=8 h=99 w=99 k=8 r=3 s=3 stride=9"), "at most 8", "got 9");
  EXPECT_WORDS(reason("sm90_gemm", "conv c=8 d=99 h=9 w=9 k=8 t=3 dilation_d=9"), "within 16", "18");
  EXPECT_WORDS(reason("cuda_grouped", "conv c=24 h=9 w=9 k=24 groups=8"), "channels in a group", "got 3");
  EXPECT_WORDS(reason("cuda_channelwise", "conv c=80 h=9 w=9 k=80 groups=2"), "at most 32 channels", "got 40");
  EXPECT_WORDS(reason("cuda_banded", "conv c=8 h=9 w=9 k=8 groups=4"), "one channel in a group", "got 2");
  const Problem vast = problem_of("conv c=8 k=8 groups=8 h=256 w=256 r=93 s=93 stride=4 pad=46 dtype=f16 layout=nchw");
  EXPECT_WORDS(sandbox.context().architecture("sm_86").explain(vast, {.kernel = "cuda_banded"}).refusals.at(0).reason,
               "shared memory", "101376");
  EXPECT_WORDS(reason("cuda_skinny", "gemm m=17 n=99 k=8"), "at most 16", "got 17 and 99");
  EXPECT_WORDS(reason("cuda_stem", "conv c=16 h=9 w=9 k=8"), "at most 15", "got 16");
  EXPECT_ERROR(device.plan(problem_of("gemm m=8 n=8 k=8")), invalid_argument, "sm_90", "not a device");
}

}  // namespace
}  // namespace strop::test
