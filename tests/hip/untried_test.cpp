// What keeps a card that nobody has tried from giving a wrong result, with faults planted in its kernels.
#include <gmock/gmock.h>

#include "hip/emulated.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* wrong_layout = "place % 2 * 8 + place / 2 : place=>place : place";
constexpr const char* whole_wave_ballot =
    "__builtin_popcount(static_cast<u32>(ballot(condition) >> (lane_in_wave() & "
    "warp_size)))=>__builtin_popcountll(ballot(condition))";

TEST(Untried, ABinaryIsCheckedOnceOnASmallProblem) {
  const EmulatedCard card("gfx942");
  const ScopedVariable log("STROP_LOG", "info");
  const std::string line = "run gemm m=2100 n=8 k=512 layout=nt dtype=bf16 --device hip --kernel hip_matrix_gemm";
  const Finished first = card.run(line);
  EXPECT_EQ(first.status, 0) << first;
  EXPECT_WORDS(first.err, "checked hip_matrix_gemm on gemm a=bf16[564,512|");
  EXPECT_THAT(card.run(line).err, Not(HasSubstr("checked ")));
}

TEST(Untried, AWrongLayoutYieldsToTheNextCandidateInThisProgramAndTheNext) {
  const EmulatedCard card("gfx1100");
  const ScopedVariable fault("STROP_EMULATED_FAULT", wrong_layout);
  for (int program = 0; program < 2; ++program) {
    const Finished finished = card.run("run gemm m=64 n=64 k=64 dtype=f16 --device hip");
    EXPECT_EQ(finished.status, 0) << finished;
    EXPECT_WORDS(finished.err, "passed over hip_matrix_gemm", "failed the check on Emulated GPU",
                 "the reference gives");
    EXPECT_WORDS(finished.out, "hip_general");
  }
}

TEST(Untried, AWholeWaveBallotFailsOnlyWhereAWaveHasTwoWarps) {
  const ScopedVariable fault("STROP_EMULATED_FAULT", whole_wave_ballot);
  const Finished wide = EmulatedCard("gfx942").run("check --device hip --kernel hip_merge");
  EXPECT_EQ(wide.status, 1) << wide;
  EXPECT_WORDS(wide.out, "Emulated GPU, gfx942", "hip_merge:", "differs from the reference's");
  const Finished narrow = EmulatedCard("gfx1100").run("check --device hip --kernel hip_merge");
  EXPECT_EQ(narrow.status, 0) << narrow;
}

// Both the kernel and the device's own reference would then be wrong alike.
TEST(Untried, AFaultInWhatAllKernelsShareIsCaughtToo) {
  const ScopedVariable fault("STROP_EMULATED_FAULT", "return __builtin_bit_cast(_Float16, bits);=>return 1;");
  const Finished finished = EmulatedCard("gfx942").run("run softmax m=4 n=9 dtype=f16 --device hip");
  EXPECT_EQ(finished.status, 1);
  EXPECT_WORDS(finished.err, "no eligible kernel", "failed the check");
}

TEST(Untried, ACardThatStropDoesNotKnowIsNamedAndLeftAlone) {
  const EmulatedCard card("gfx1036");
  EXPECT_WORDS(card.run("devices").out, "Emulated GPU is gfx1036, but Strop knows gfx90a");
  EXPECT_WORDS(card.run("run gemm m=8 n=8 k=8").out, "cpu: ");
}

TEST(Untried, TunesInTheWorkerAndRemembers) {
  const EmulatedCard card("gfx1201");
  const std::string row = " softmax m=4 n=70 --device hip:0";
  const Finished tuned = card.run("tune --budget 2" + row);
  EXPECT_EQ(tuned.status, 0) << tuned;
  EXPECT_WORDS(card.run("run" + row).out, "yes", "database", "hip_row_norm");
}

TEST(Untried, SearchesAUsersKernel) {
  const Finished finished =
      EmulatedCard("gfx942").run("search --all " + (source_directory() / "tests/hip/kernels/scale.json").string());
  EXPECT_EQ(finished.status, 0) << finished;
  EXPECT_THAT(finished.out, testing::ContainsRegex("items=3 +wrong_result"));
  EXPECT_THAT(finished.out, Not(testing::ContainsRegex("items=[12] +wrong_result")));
}

}  // namespace
}  // namespace strop::test
