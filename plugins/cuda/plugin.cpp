#include "gpu/conversion/family.hpp"

namespace strop::cuda {

// Each is defined by its file in families/.
std::unique_ptr<plugin::Family> make_reference(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_general(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_channelwise(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_skinny(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_banded(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_mma_gemm(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_grouped(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_grouped_gradient(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_stem(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_sm90_gemm(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_pointwise(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_pointwise_reference(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_merge(const std::shared_ptr<Runtime>& runtime);
std::unique_ptr<plugin::Family> make_merge_reference(const std::shared_ptr<Runtime>& runtime);

std::unique_ptr<plugin::Family> make_user_source(plugin::Host host, const std::shared_ptr<Runtime>& runtime);

namespace {

plugin::Manifest describe(plugin::Host host) {
  const auto runtime = std::make_shared<Runtime>(host);
  plugin::Manifest manifest{"cuda", make_platform(runtime)};
  manifest.families.push_back(make_reference(runtime));
  manifest.families.push_back(optionally_converting(runtime, make_general(runtime)));
  for (const auto make :
       {make_channelwise, make_mma_gemm, make_grouped, make_grouped_gradient, make_stem, make_sm90_gemm})
    manifest.families.push_back(converting(runtime, make(runtime)));
  manifest.families.push_back(converting(runtime, make_banded(runtime), channels_first_forms));
  for (const auto make : {make_skinny, make_pointwise, make_pointwise_reference, make_merge, make_merge_reference})
    manifest.families.push_back(make(runtime));
  manifest.families.push_back(make_user_source(host, runtime));
  return manifest;
}

}  // namespace
}  // namespace strop::cuda

STROP_PLUGIN(strop::cuda::describe)
