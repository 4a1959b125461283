// The host side of the streaming convolution for `isa::mma`.
#include "gpu/shared/stream.hpp"

namespace strop::gpu {

STROP_FITTED(StreamCosts, mma_stream_costs){.launch_us = 1.8,
                                            .multiply = 1.64,
                                            .copied_row = 0.1,
                                            .copied_byte = 0.0202,
                                            .step = 76.7,
                                            .part = 101,
                                            .output = 0.79,
                                            .store = 12.9,
                                            .prologue = 326,
                                            .step_latency = 356,
                                            .load_latency = 1270,
                                            .weight_byte = 0.0201,
                                            .halo_share = 0.368,
                                            .memory = 1.21};

namespace {

class MmaStream final : public StreamFamily {
 public:
  using StreamFamily::StreamFamily;

 private:
  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const Streamed streamed(problem);
    return std::make_unique<StreamKernel>(target, streamed, plan(target, streamed, config), module);
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_mma_stream(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "mma_stream",
      .summary = "convolution with few filters on the tensor cores, with each pixel staged once for all taps",
      .priority = 42};
  return std::make_unique<MmaStream>(runtime, description, StreamTraits{false, {4, 8}, &mma_stream_costs});
}

}  // namespace strop::gpu
