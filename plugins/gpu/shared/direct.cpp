#include "gpu/shared/direct.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace strop::gpu {

Extent extent_of(const Dims& values) { return {narrow(values.end()[-2]), narrow(values.back())}; }

ImageStrides strides_of(const Tensor& tensor) {
  const Dims& strides = tensor.strides;
  return {strides[0], narrow(strides[1]), strides.size() == 5 ? narrow(strides[2]) : 0, narrow(strides.end()[-2]),
          narrow(strides.back())};
}

plugin::Conv with_rank(const plugin::Problem& problem, std::size_t least) {
  plugin::Conv conv(problem);
  const auto add_dimension = [](Tensor& tensor) {
    tensor.shape.insert(tensor.shape.begin() + 2, 1);
    tensor.strides.insert(tensor.strides.begin() + 2, 0);
  };
  while (conv.spatial_rank() < least) {
    for (Tensor* tensor : {&conv.x, &conv.w, &conv.y}) add_dimension(*tensor);
    if (conv.epilogue.addend) add_dimension(*conv.epilogue.addend);
    for (Dims* ones : {&conv.stride, &conv.dilation}) ones->insert(ones->begin(), 1);
    for (Dims* zeros : {&conv.padding, &conv.padding_after}) zeros->insert(zeros->begin(), 0);
  }
  return conv;
}

std::string refusal_of_direct(const Target& target, const plugin::Conv& conv) {
  const Operand& first = conv.direction == plugin::Direction::data ? conv.y : conv.x;
  const Operand& second = conv.direction == plugin::Direction::weight ? conv.y : conv.w;
  if (std::string reason = refusal_of_mma(target, first, second); !reason.empty()) return reason;
  return refusal_of_sizes(conv);
}

std::string refusal_of_sizes(const plugin::Conv& conv) {
  for (const Dims* sizes : {&conv.x.shape, &conv.y.shape}) {
    if (std::ranges::count(*sizes, 0) != 0) return "needs a problem that is not empty";
    if (std::ranges::max(*sizes) > 1 << 24) return "needs every dimension within 2^24";
  }
  for (const Operand* tensor : {&conv.x, &conv.w, &conv.y, conv.epilogue.addend ? &*conv.epilogue.addend : &conv.y}) {
    for (const std::int64_t stride : std::span(tensor->strides).subspan(1)) {
      if (std::abs(stride) >= 1 << 29) return "needs the strides within an image to be under 2^29";
    }
  }
  for (const Dims* settings : {&conv.stride, &conv.dilation, &conv.padding, &conv.padding_after}) {
    if (std::ranges::max(*settings) > 256) return "needs strides, dilations and padding within 256";
  }
  if (std::ranges::max(std::span(conv.w.shape).subspan(2)) > 256) return "needs a filter within 256 pixels";
  return {};
}

int channel_width(const Operand& tensor, int most) {
  if (tensor.strides[1] != 1) return 1;
  Dims multiples = tensor.strides;
  multiples[1] = tensor.shape[1];
  return vector_width(tensor, most, multiples);
}

DirectSizes direct_sizes(const plugin::Conv& conv) {
  return {.x_strides = strides_of(conv.x),
          .w_strides = strides_of(conv.w),
          .out_strides = strides_of(conv.y),
          .addend_strides = conv.epilogue.addend ? strides_of(*conv.epilogue.addend) : ImageStrides{},
          .images = narrow(conv.x.shape[0]),
          .channels = narrow(conv.x.shape[1]),
          .filters = narrow(conv.y.shape[1]),
          .depth = conv.spatial_rank() == 3 ? narrow(conv.x.shape[2]) : 1,
          .height = narrow(conv.x.shape.end()[-2]),
          .width = narrow(conv.x.shape.back()),
          .out_height = narrow(conv.y.shape.end()[-2]),
          .out_width = narrow(conv.y.shape.back()),
          .top = narrow(conv.padding.end()[-2]),
          .left = narrow(conv.padding.back())};
}

}  // namespace strop::gpu
