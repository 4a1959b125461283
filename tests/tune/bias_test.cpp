// The check of TF32 kernels for a bias, against the kernels of tensor_core.cpp.
#include "formats/npy.hpp"
#include "plugins/toys/toys.hpp"
#include "tune/helpers.hpp"

namespace strop::test {
namespace {

class Bias : public testing::Test {
 protected:
  const Device& cpu() const { return cpu_; }

  static Gemm tf32_gemm(std::int64_t m, std::int64_t n, std::int64_t k, DType out = f32, Epilogue epilogue = {}) {
    Gemm gemm = small_gemm(m, n, k);
    gemm.d = row_major(out, {m, n});
    gemm.epilogue = std::move(epilogue);
    gemm.tf32 = true;
    return gemm;
  }

  /// Why the kernel that cuts this many operands fails; empty if it passes.
  std::string fault(int cuts, const Gemm& gemm, HostData* data = nullptr) const {
    return cpu_.verify(cpu_.plan(gemm, {.kernel = "tensor_core:cuts=" + std::to_string(cuts)}), data).reason;
  }

 private:
  ScopedVariable allowed_{"NVIDIA_TF32_OVERRIDE", std::nullopt};
  Sandbox sandbox_;
  Device cpu_ = Context(with_plugin(sandbox_, "tensor_core")).device("cpu");
};

TEST_F(Bias, CuttingToTf32FailsAndRoundingPasses) {
  for (const Gemm& gemm :
       {tf32_gemm(32, 32, 64), tf32_gemm(32, 32, 2048), tf32_gemm(2000, 1, 9), tf32_gemm(64, 64, 64, f16),
        tf32_gemm(128, 128, 64, bf16), tf32_gemm(64, 64, 64, f32, {.bias = true, .activation = relu})}) {
    SCOPED_TRACE(Problem(gemm).key());
    EXPECT_EQ(fault(0, gemm), "");
    EXPECT_WORDS(fault(1, gemm), "d is biased by -0.0", "cut to TF32");
    EXPECT_WORDS(fault(2, gemm), "d is biased by -0.1", "cut to TF32");
  }
}

TEST_F(Bias, ASearchKeepsOnlyTheKernelThatRounds) {
  const Tuning tuning = cpu().tune(tf32_gemm(32, 32, 64), {.kernel = "tensor_core"});
  EXPECT_EQ(tuning.measurements.front().kernel, "tensor_core:cuts=0");
  EXPECT_EQ(std::ranges::count(tuning.measurements, Outcome::wrong_result, &Measurement::outcome), 2);
}

TEST_F(Bias, FewOutputsFewWeightsNarrowTypesAndEpiloguesRaiseNoAlarm) {
  for (const DType out : {f32, f16, bf16}) {
    for (const Activation activation : {Activation::none, relu6, hardswish, sigmoid, gelu}) {
      for (const auto [m, n, k] : {std::array{1, 1, 1}, {2, 3, 5}, {7, 7, 100}, {3000, 1, 1}, {1, 3000, 1}}) {
        const Gemm gemm = tf32_gemm(m, n, k, out, {.bias = activation != Activation::none, .activation = activation});
        EXPECT_EQ(fault(0, gemm), "") << Problem(gemm).key();
      }
    }
  }
}

TEST_F(Bias, NorDoesAnAccumulatorThatShrinksADeepSum) { EXPECT_EQ(fault(0, tf32_gemm(16, 16, 150'000)), ""); }

TEST_F(Bias, NorDoACallersValuesThatAllRoundOneWay) {
  const Gemm gemm = tf32_gemm(32, 32, 32);
  const std::vector<std::byte> values = formats::scatter(gemm.a, std::vector<float>(1024, 1 + 0x1.fp-12F));
  HostData data{{"a", values}, {"b", values}};
  EXPECT_EQ(fault(0, gemm, &data), "");
}

}  // namespace
}  // namespace strop::test
