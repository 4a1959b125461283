// The families that every vendor's GPUs run.
#include "gpu/conversion/family.hpp"

namespace strop::gpu {

MakeFamily make_reference, make_general, make_channelwise, make_skinny, make_pointwise, make_definition, make_merge,
    make_merge_reference, make_row_norm, make_channel_norm, make_reduce, make_resample, make_gather, make_scatter,
    make_cumsum, make_general_attention, make_general_scaled, make_quantise;

void add_portable_families(plugin::Manifest& manifest, const std::shared_ptr<Runtime>& runtime) {
  manifest.families.push_back(make_reference(runtime));
  manifest.families.push_back(optionally_converting(runtime, make_general(runtime)));
  manifest.families.push_back(converting(runtime, make_channelwise(runtime)));
  for (const auto make : {make_skinny, make_pointwise, make_definition, make_merge, make_merge_reference, make_row_norm,
                          make_channel_norm, make_reduce, make_resample, make_gather, make_scatter, make_cumsum,
                          make_general_attention, make_general_scaled, make_quantise})
    manifest.families.push_back(make(runtime));
}

}  // namespace strop::gpu
