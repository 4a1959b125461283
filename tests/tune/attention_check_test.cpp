// The check of attention, against the kernels of flash.cpp.
#include "plugins/toys/toys.hpp"
#include "tune/helpers.hpp"

namespace strop::test {
namespace {

TEST(AttentionCheck, PassesRoundedWeightsAndCatchesEachFault) {
  const Sandbox sandbox;
  const Device cpu = Context(with_plugin(sandbox, "flash")).device("cpu");
  for (const DType dtype : {f32, f16, bf16}) {
    for (const auto& [queries, keys] : {std::pair{100, 100}, {16, 4096}}) {
      const Tensor held{dtype, {keys, 64}};
      const Problem problem =
          Attention{.q = {dtype, {queries, 64}}, .k = held, .v = held, .causal = Causal::bottom_right};
      for (const std::string fault : {"none", "dropped_key", "late_mask", "missed_rescale"}) {
        EXPECT_EQ(cpu.verify(cpu.plan(problem, {.kernel = "flash:fault=" + fault})).ok(), fault == "none")
            << fault << " on " << problem.key();
      }
    }
  }
}

}  // namespace
}  // namespace strop::test
