// The host side of Hopper's streaming convolution.
#include "cuda/hopper/tensor_map.hpp"
#include "cuda/sm90_stream/spec.hpp"
#include "gpu/shared/stream.hpp"

namespace strop::cuda {

STROP_FITTED(StreamCosts, sm90_stream_costs){.launch_us = 0.577,
                                             .multiply = 1.26,
                                             .copied_row = 1.43,
                                             .copied_byte = 0.0142,
                                             .step = 16.5,
                                             .part = 86,
                                             .output = 0.85,
                                             .store = 87.9,
                                             .prologue = 365,
                                             .step_latency = 49.2,
                                             .load_latency = 3160,
                                             .weight_byte = 0.00352,
                                             .halo_share = 0.245,
                                             .memory = 0.814};

namespace {

/// A box is one phase of one panel.
TensorMap map_of(const Streamed& problem, const StreamPlan& plan) {
  const auto& [spec, p] = std::tie(plan.spec, plan.params);
  const int width = (spec.halo_width() - 1) * spec.across.stride + 1;
  return box_map(spec.input, MapUse::factor,
                 {{problem.contraction.a.shape[1], 1, spec.panel_channels},
                  {p.across.input, p.across.x, width, spec.across.stride},
                  {p.down.input, p.down.x, spec.halo_height()},
                  {p.walk.input, p.walk.x},
                  {p.batch.input, p.batch.x}},
                 !spec.pairs_taps());
}

class Sm90StreamKernel final : public StreamKernel {
 public:
  Sm90StreamKernel(const Target& target, const Streamed& problem, const StreamPlan& plan,
                   const std::shared_ptr<const Module>& module)
      : StreamKernel(target, problem, plan, module), map_(map_of(problem, plan)) {}

 private:
  void launch(const Launcher& convolve, const StreamParams& params, void* stream) const override {
    Sm90StreamParams bound{map_, params};
    set_address(bound.x, params.x);
    convolve(bound, stream);
  }

  TensorMap map_;
};

class Sm90Stream final : public StreamFamily {
 public:
  using StreamFamily::StreamFamily;

 private:
  std::unique_ptr<plugin::Kernel> bind(const Target& target, const plugin::Problem& problem, const Config& config,
                                       std::shared_ptr<const Module> module) const override {
    const Streamed streamed(problem);
    return std::make_unique<Sm90StreamKernel>(target, streamed, plan(target, streamed, config), module);
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_sm90_stream(const std::shared_ptr<Runtime>& runtime) {
  const plugin::Description description{
      .name = "sm90_stream",
      .summary = "Hopper's convolution with few filters, with each pixel staged once for all taps",
      .platform = "cuda",
      .architectures = "sm_90",
      .priority = 52};
  return std::make_unique<Sm90Stream>(runtime, description, StreamTraits{true, {8, 12, 16, 24}, &sm90_stream_costs});
}

}  // namespace strop::cuda
