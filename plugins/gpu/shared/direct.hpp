// The host side of direct.cuh and direct_weights.cuh.
#pragma once

#include "gpu/runtime/family.hpp"
#include "gpu/shared/direct_spec.hpp"

namespace strop::gpu {

/// The problem with at least that many spatial dimensions. Those that it gains come first, and have one pixel.
plugin::Conv with_rank(const plugin::Problem& problem, std::size_t least);
inline plugin::Conv planar(const plugin::Problem& problem) { return with_rank(problem, 2); }

/// Why no direct kernel can take it; empty if one might.
std::string refusal_of_direct(const Target& target, const plugin::Conv& conv);

/// The part of that which is about empty problems and what an `int` can hold.
std::string refusal_of_sizes(const plugin::Conv& conv);

/// The most channels, up to `most`, that one access can take at every pixel of a tensor.
int channel_width(const Operand& tensor, int most);

/// Of a shape or a setting, the entries for the last two dimensions.
Extent extent_of(const Dims& values);

/// Those of its last two dimensions are the row's and the column's. Only a volume has one for its planes.
ImageStrides strides_of(const Tensor& tensor);

/// What a thread issues to stage one piece of a row.
inline double piece_instructions(int vector) { return vector == 1 ? 64 : 20; }

DirectSizes direct_sizes(const plugin::Conv& conv);

/// With the addresses.
template <class Params>
Params bound(Params params, const plugin::Conv& conv, const Arguments& arguments) {
  params.x = conv.x.address(arguments);
  params.w = conv.w.address(arguments);
  params.prepared = arguments.prepared;
  params.epilogue = epilogue_params(conv.epilogue, conv.y, arguments);
  return params;
}

/// Launches `convolve`, and `prepare` for constant weights.
template <class Params>
class DirectKernel final : public plugin::Kernel {
 public:
  /// `shares` is the number of warps along the filters, each with `registers` of weights.
  DirectKernel(const Target& target, plugin::Conv conv, const Params& params, Grid grid, int shares, int registers,
               const std::shared_ptr<const Module>& module)
      : conv_(std::move(conv)),
        params_(params),
        prepared_bytes_(conv_.w.constant ? i64{shares} * prepared_bytes_per_warp(registers) : 0),
        convolve_(module, target, "convolve", evenly_spread(target, grid)),
        prepare_(module, target, "prepare", {.blocks = shares, .threads = warp_size}) {}

  std::size_t prepared_bytes() const override { return prepared_bytes_; }
  void prepare(const Arguments& arguments) const override {
    prepare_(bound(params_, conv_, arguments), arguments.stream);
  }
  void run(const Arguments& arguments) const override { convolve_(bound(params_, conv_, arguments), arguments.stream); }

 private:
  plugin::Conv conv_;
  Params params_;
  std::size_t prepared_bytes_;
  Launcher convolve_;
  Launcher prepare_;
};

}  // namespace strop::gpu
