// One build beside drivers and compilers of other releases. The emulator stands in for both.
#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class Versions : public testing::Test {
 protected:
  static Finished run(const std::string& driver_version, std::string_view line) {
    const ScopedVariable version("STROP_EMULATED_CUDA", driver_version);
    return run_strop(Sandbox(), line);
  }

  static std::filesystem::path emulator() { return binary_directory() / "../lib/libstrop_emulator.so"; }

  static constexpr std::string_view small_gemm = "run gemm m=8 n=8 k=8 --device cuda --kernel cuda_reference";

 private:
  ScopedVariable driver_{"STROP_CUDA_DRIVER", emulator()};
};

TEST_F(Versions, ADriverThatIsTooOldIsToldWithBothVersions) {
  EXPECT_WORDS(run("11080", small_gemm).err, "driver supports CUDA 11.8", "needs CUDA 12.0");
}

TEST_F(Versions, TheDriversOwnReleaseOfNvrtcIsFound) {
  const TemporaryDirectory toolkit;
  std::filesystem::create_symlink(emulator(), toolkit / "libnvrtc.so.12");
  const ScopedVariable path("LD_LIBRARY_PATH", toolkit.path());
  const ScopedVariable unnamed("STROP_NVRTC", std::nullopt);
  const Finished finished = run("12040", small_gemm);
  EXPECT_EQ(finished.status, 0) << finished;
}

TEST_F(Versions, ACompilerThatIsTooNewForTheDriverIsToldWithBothVersions) {
  const std::filesystem::path nvrtc = "/usr/local/cuda/lib64/libnvrtc.so.13";
  if (!std::filesystem::exists(nvrtc)) GTEST_SKIP() << "needs " << nvrtc;
  const ScopedVariable compiler("STROP_NVRTC", nvrtc);
  EXPECT_WORDS(run("12040", small_gemm).err, "driver supports CUDA 12.4", "NVRTC", "needs CUDA 13.0");
}

}  // namespace
}  // namespace strop::test
