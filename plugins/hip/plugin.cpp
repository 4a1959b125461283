#include "gpu/conversion/family.hpp"

namespace strop::hip {

std::shared_ptr<plugin::Platform> make_platform(std::shared_ptr<gpu::Runtime> runtime);
gpu::MakeFamily make_matrix_gemm, make_matrix_attention;

namespace {

plugin::Manifest describe(plugin::Host host) {
  const auto runtime = std::make_shared<gpu::Runtime>(host);
  plugin::Manifest manifest{"hip", make_platform(runtime)};
  gpu::add_portable_families(manifest, runtime);
  manifest.families.push_back(gpu::converting(runtime, make_matrix_gemm(runtime)));
  manifest.families.push_back(make_matrix_attention(runtime));
  gpu::add_user_source(manifest, host, runtime);
  return manifest;
}

}  // namespace
}  // namespace strop::hip

STROP_PLUGIN(strop::hip::describe)
