// The families that are built on `isa::load_matrices` and a 16 x 8 `isa::mma`.
#include "gpu/conversion/family.hpp"

namespace strop::gpu {

MakeFamily make_mma_gemm, make_mma_stream, make_grouped, make_grouped_gradient, make_stem, make_banded,
    make_mma_attention, make_decode_attention, make_mma_scaled, make_packed_gemv;

void add_mma_families(plugin::Manifest& manifest, const std::shared_ptr<Runtime>& runtime) {
  for (const auto make : {make_mma_gemm, make_mma_stream, make_grouped, make_grouped_gradient, make_stem})
    manifest.families.push_back(converting(runtime, make(runtime)));
  manifest.families.push_back(converting(runtime, make_banded(runtime), channels_first_forms));
  for (const auto make : {make_mma_attention, make_decode_attention, make_mma_scaled, make_packed_gemv})
    manifest.families.push_back(make(runtime));
}

}  // namespace strop::gpu
