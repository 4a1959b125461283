#include "gpu/conversion/family.hpp"

namespace strop::cuda {

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<gpu::Runtime> runtime);
gpu::MakeFamily make_sm90_gemm, make_sm90_stream, make_sm90_attention;

namespace {

plugin::Manifest describe(plugin::Host host) {
  const auto runtime = std::make_shared<gpu::Runtime>(host);
  plugin::Manifest manifest{"cuda", make_platform(runtime)};
  gpu::add_portable_families(manifest, runtime);
  gpu::add_mma_families(manifest, runtime);
  manifest.families.push_back(gpu::converting(runtime, make_sm90_gemm(runtime)));
  manifest.families.push_back(gpu::converting(runtime, make_sm90_stream(runtime)));
  manifest.families.push_back(make_sm90_attention(runtime));
  gpu::add_user_source(manifest, host, runtime);
  return manifest;
}

}  // namespace
}  // namespace strop::cuda

STROP_PLUGIN(strop::cuda::describe)
