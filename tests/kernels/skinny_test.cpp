// The GPU's family for GEMM with few rows or columns, on each way in which its threads can walk the long operand.
#include <cmath>

#include "kernels/conformance.hpp"
#include "kernels/shapes.hpp"

namespace strop::test {
namespace {

class Skinny : public Conformance {};

TEST_P(Skinny, EveryLayoutEitherWayRound) {
  std::vector gemms{Product{.m = 3, .n = 37, .k = 520}.gemm(f32),
                    Product{.m = 72, .n = 2, .k = 77, .layout = "tn"}.gemm()};
  if (!low_effort()) {
    for (const char* layout : {"nt", "nn", "tn", "tt"}) {
      gemms.push_back(Product{.m = 1, .n = 136, .k = 2056, .layout = layout}.gemm(bf16));
      gemms.push_back(Product{.m = 16, .n = 44, .k = 300, .layout = layout}.gemm(f32));
      gemms.push_back(Product{.m = 131, .n = 5, .k = 97, .layout = layout}.gemm());
    }
    gemms.push_back({.a = row_major(f32, {5, 1, 700}), .b = row_major(f16, {5, 700, 64})});
    gemms.push_back(Product{.m = 1, .n = 1, .k = 9001}.gemm(f32));
  }
  std::vector<Case> cases;
  cases.reserve(gemms.size());
  for (const Gemm& gemm : gemms) cases.emplace_back(gemm, Data::integers);
  cases.emplace_back(gemms[0], Data::random);
  // What lies beyond the depth must add nothing to it, not even a zero times this.
  cases.emplace_back(gemms[0], Data::integers).fill("a", 1).set("b", {519, 36}, INFINITY);
  check_families({device().target().platform + "_skinny"}, cases, 3);
}

STROP_TEST_ON_GPU(Skinny);

}  // namespace
}  // namespace strop::test
