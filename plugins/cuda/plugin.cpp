#include "gpu/conversion/family.hpp"

namespace strop::cuda {

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<gpu::Runtime> runtime);
std::unique_ptr<plugin::Family> make_sm90_gemm(const std::shared_ptr<gpu::Runtime>& runtime);
std::unique_ptr<plugin::Family> make_sm90_stream(const std::shared_ptr<gpu::Runtime>& runtime);
std::unique_ptr<plugin::Family> make_sm90_attention(const std::shared_ptr<gpu::Runtime>& runtime);
std::unique_ptr<plugin::Family> make_user_source(plugin::Host host, const std::shared_ptr<gpu::Runtime>& runtime);

namespace {

plugin::Manifest describe(plugin::Host host) {
  const auto runtime = std::make_shared<gpu::Runtime>(host);
  plugin::Manifest manifest{"cuda", make_platform(runtime)};
  gpu::add_portable_families(manifest, runtime);
  manifest.families.push_back(gpu::converting(runtime, make_sm90_gemm(runtime)));
  manifest.families.push_back(gpu::converting(runtime, make_sm90_stream(runtime)));
  manifest.families.push_back(make_sm90_attention(runtime));
  manifest.families.push_back(make_user_source(host, runtime));
  return manifest;
}

}  // namespace
}  // namespace strop::cuda

STROP_PLUGIN(strop::cuda::describe)
