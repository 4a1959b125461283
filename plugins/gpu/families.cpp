// The list of the portable families.
#include "gpu/conversion/family.hpp"

namespace strop::gpu {

// Each is defined in its folder.
using MakeFamily = std::unique_ptr<plugin::Family>(const std::shared_ptr<Runtime>& runtime);
MakeFamily make_reference, make_general, make_channelwise, make_mma_gemm, make_mma_stream, make_grouped,
    make_grouped_gradient, make_stem, make_banded, make_skinny, make_pointwise, make_definition, make_merge,
    make_merge_reference, make_row_norm, make_channel_norm, make_reduce, make_resample, make_gather, make_scatter,
    make_cumsum, make_general_attention, make_mma_attention, make_decode_attention, make_general_scaled,
    make_mma_scaled, make_quantise;

void add_portable_families(plugin::Manifest& manifest, const std::shared_ptr<Runtime>& runtime) {
  manifest.families.push_back(make_reference(runtime));
  manifest.families.push_back(optionally_converting(runtime, make_general(runtime)));
  for (const auto make :
       {make_channelwise, make_mma_gemm, make_mma_stream, make_grouped, make_grouped_gradient, make_stem})
    manifest.families.push_back(converting(runtime, make(runtime)));
  manifest.families.push_back(converting(runtime, make_banded(runtime), channels_first_forms));
  for (const auto make :
       {make_skinny, make_pointwise, make_definition, make_merge, make_merge_reference, make_row_norm,
        make_channel_norm, make_reduce, make_resample, make_gather, make_scatter, make_cumsum, make_general_attention,
        make_mma_attention, make_decode_attention, make_general_scaled, make_mma_scaled, make_quantise})
    manifest.families.push_back(make(runtime));
}

}  // namespace strop::gpu
