// AMD's own compilers and runtime, which need no GPU for any of this.
#include <gmock/gmock.h>

#include <regex>
#include <set>

#include "dispatch/dispatcher.hpp"
#include "hip/emulated.hpp"
#include "runtime/text_file.hpp"
#include "support/compilations.hpp"
#include "support/errors.hpp"
#include "support/typical.hpp"

namespace strop::test {
namespace {

using testing::IsEmpty;

/// Skips without hipRTC or LLVM's tools, or fails if STROP_TEST_REQUIRE_ROCM is set.
class Rocm : public testing::Test {
 protected:
  void SetUp() override {
    const bool present = exists(source_directory() / ".deps/hip") &&
                         Process({"sh", "-c", "command -v llvm-objdump-22 && command -v clang-22"}).wait().status == 0;
    if (present) return;
    ASSERT_EQ(variable("STROP_TEST_REQUIRE_ROCM"), "") << "run scripts/setup.sh --hip";
    GTEST_SKIP() << "needs hipRTC and LLVM 22, which scripts/setup.sh --hip installs";
  }
};

/// What is wrong with the code objects of a compile cache, and which of their kernels use the matrix cores.
struct Inspection {
  std::vector<std::string> faults;
  std::set<std::string> on_matrix_cores;

  explicit Inspection(const std::filesystem::path& cache) {
    const TemporaryDirectory scratch;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(cache)) {
      if (!entry.is_regular_file()) continue;
      const std::string sealed = detail::read_file(entry.path(), detail::largest_text_file);
      inspect(scratch.write("code", sealed.substr(sealed.find("\177ELF"))));
    }
  }

  void inspect(const std::string& code) {
    const std::string notes = Process({"llvm-readelf-22", "--notes", code}).wait().out;
    const std::regex field(R"(\.(name|vgpr_spill_count|private_segment_fixed_size|group_segment_fixed_size): +(\w+))");
    std::string names;
    std::string uses;
    for (std::sregex_iterator match(notes.begin(), notes.end(), field); match != std::sregex_iterator(); ++match) {
      if ((*match)[1] == "name") names += (*match)[2].str() + " ";
      if ((*match)[1] != "name" && (*match)[2] != "0") uses += match->str() + " ";
    }
    const std::string symbols = Process({"llvm-readelf-22", "--wide", "--dyn-symbols", code}).wait().out;
    if (std::smatch constant; std::regex_search(symbols, constant, std::regex(R"(OBJECT +WEAK.* (\S+))")))
      uses += "reads the constant " + constant[1].str();
    // A reference is never a default. It interprets its program and its types, so it needs a stack and their table.
    if (names.starts_with("reference ") || names.starts_with("definition ")) return;
    if (names.empty() || !uses.empty()) faults.push_back(names + uses);
    const std::string text = Process({"llvm-objdump-22", "-d", code}).wait().out;
    if (text.find("v_mfma_") != std::string::npos || text.find("v_wmma_") != std::string::npos)
      on_matrix_cores.insert(names.substr(0, names.find(' ')));
  }
};

class EachTarget : public Rocm, public testing::WithParamInterface<std::string> {
 protected:
  /// A typical card's choice is launched on the emulated runtime, which holds it to the limits of shared memory and of
  /// the grid.
  static std::string launch(Compilations& compilations, const Problem& problem, const std::string& family) {
    const Context context = compilations.context();
    const std::vector<Ranked> ranking = context.architecture(GetParam()).explain(problem, {.kernel = family}).ranking;
    if (ranking.empty()) return "";
    const Candidate& choice = ranking.front().candidate;
    detail::Dispatcher& card = context.device("hip").dispatcher();
    const auto* builder =
        *std::ranges::find(card.families(), choice.family, [](const auto* each) { return each->info().name; });
    const std::array<void*, 32> tensors{};
    const std::array<double, 32> scalars{};
    builder->build(detail::Task(card.processor(), problem), choice.config)
        ->run({sizeof(strop_arguments), tensors.data(), scalars.data(), nullptr, nullptr, nullptr});
    return choice.family;
  }

 private:
  ScopedVariable runtime_{"STROP_HIP_RUNTIME", hip_emulator()};
  ScopedVariable architecture_{"STROP_EMULATED_GPU", GetParam()};
};

TEST_P(EachTarget, CompilesEveryFamilyWithoutSpillsOrScratchInItsDefaultConfig) {
  if (GetParam() == "gfx950" && variable("STROP_HIPRTC").empty()) GTEST_SKIP() << "runs as Amd.Clang/gfx950";
  std::vector<Problem> problems = typical_operations();
  std::ranges::transform(typical_layers, std::back_inserter(problems), problem_of);
  Compilations compilations;
  std::set<std::string> launched;
  for (const Problem& problem : problems) launched.insert(launch(compilations, problem, ""));
  for (const FamilyInfo& family : Sandbox().context().registry().filtered({.platform = "hip"}).families) {
    for (const Problem& problem : problems) {
      if (!launched.contains(family.name) && std::ranges::count(family.operations, problem.operation()) != 0)
        launched.insert(launch(compilations, problem, family.name));
    }
    EXPECT_TRUE(launched.contains(family.name) || family.name == "hip_user_source") << family.name;
  }
  EXPECT_THAT(Inspection(compilations.cache()).faults, IsEmpty());
}

TEST_P(EachTarget, PutsEveryDirectionAndAttentionOnMatrixCores) {
  if (GetParam() == "gfx950" && variable("STROP_HIPRTC").empty()) GTEST_SKIP() << "runs as Amd.Clang/gfx950";
  const std::string layer = " n=32 c=128 h=28 w=28 k=128 r=3 s=3 pad=1";
  for (const std::string& words : std::vector<std::string>{
           "gemm m=4096 n=4096 k=4096 dtype=f16", "conv dtype=bf16" + layer,
           "conv_backward_data stride=2 dtype=f16" + layer, "conv_backward_weight dtype=bf16" + layer,
           "attention heads=12 queries=1024 head_dim=64 dtype=f16",
           "attention heads=8 queries=512 head_dim=256 dtype=bf16"}) {
    Compilations compilations;
    EXPECT_THAT(launch(compilations, problem_of(words), ""), testing::StartsWith("hip_matrix_")) << words;
    const Inspection found(compilations.cache());
    EXPECT_THAT(found.faults, IsEmpty()) << words;
    EXPECT_EQ(found.on_matrix_cores.size(), 1) << words;
  }
}

INSTANTIATE_TEST_SUITE_P(, EachTarget, testing::Values("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"),
                         [](const auto& info) { return info.param; });

TEST_F(Rocm, TheInspectionSeesASpillAndPlainArithmetic) {
  Compilations compilations;
  compilations.architecture("gfx1100").compile(
      problem_of("conv n=65536 c=63 d=64 h=64 w=64 k=255 t=3 r=3 s=3 pad=1 layout=ndhwc"),
      {.kernel = "hip_general:tile_m=256,tile_n=128,tile_k=8,thread_m=16,thread_n=8,split=1"});
  const Inspection found(compilations.cache());
  EXPECT_THAT(found.faults, testing::Contains(testing::HasSubstr("vgpr_spill_count")));
  EXPECT_THAT(found.on_matrix_cores, IsEmpty());
}

TEST_F(Rocm, TheSmallerRadeonsCompileToo) {
  Compilations compilations;
  for (const char* name : {"gfx1101", "gfx1102", "gfx1200"})
    compilations.architecture(name).compile(problem_of(typical_layers[4]));
  EXPECT_EQ(compilations.count(), 3);
  EXPECT_THAT(Inspection(compilations.cache()).faults, IsEmpty());
}

TEST_F(Rocm, ATargetThatTheCompilerDoesNotKnowIsRefused) {
  const Finished finished = run_strop(Sandbox(), "compile --arch gfx950 gemm m=8 n=8 k=8");
  if (finished.status == 0) GTEST_SKIP() << "this hipRTC knows gfx950";
  EXPECT_EQ(finished.status, 1);
  EXPECT_WORDS(finished.err, "libhiprtc", "too old for gfx950");
}

// The runtime is asked for its devices only once every symbol has been found.
TEST_F(Rocm, TheRuntimeHasEverySymbolAndSaysThatThereIsNoCard) {
  const Finished finished = run_strop(Sandbox(), "devices");
  if (finished.out.find("hip:0") != std::string::npos) GTEST_SKIP() << "there is a card";
  EXPECT_WORDS(finished.out, "the HIP runtime finds no GPU");
}

TEST_F(Rocm, CompilesAUsersKernelInEachType) {
  const KernelSpec spec = KernelSpec::load(source_directory() / "tests/hip/kernels/scale.json");
  Compilations compilations;
  for (const char* type : {"f32", "f16", "bf16"}) {
    KernelSpec typed = spec;
    typed.types = {type};
    EXPECT_EQ(compilations.architecture("gfx942").compile(typed).family, "scale");
  }
  EXPECT_THAT(Inspection(compilations.cache()).faults, IsEmpty());
}

TEST(WithoutRocm, DevicesSaysWhyAndArchitecturesAreStillExplained) {
  const ScopedVariable runtime("STROP_HIP_RUNTIME", "absent");
  const ScopedVariable compiler("STROP_HIPRTC", "absent");
  const Sandbox sandbox;
  const ScopedVariable cache("STROP_TEST_CACHE_DIR", sandbox.directory() / "empty");
  EXPECT_WORDS(run_strop(sandbox, "devices").out, "no HIP runtime", "STROP_HIP_RUNTIME");
  EXPECT_WORDS(run_strop(sandbox, "kernels --arch gfx942").out, "hip_matrix_gemm", "hip_row_norm");
  EXPECT_WORDS(run_strop(sandbox, "explain --arch gfx1201:xnack- gemm m=512 n=512 k=512 dtype=f16").out, "RX 9070 XT",
               "hip_matrix_gemm");
  EXPECT_WORDS(run_strop(sandbox, "compile --arch gfx942 gemm m=8 n=8 k=8").err, "STROP_HIPRTC");
  EXPECT_WORDS(run_strop(sandbox, "explain --arch gfx943 gemm m=8 n=8 k=8").err, "gfx943", "gfx942 (MI300X)");
}

}  // namespace
}  // namespace strop::test
