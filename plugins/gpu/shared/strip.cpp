#include "gpu/shared/strip.hpp"

#include <fmt/format.h>

namespace strop::gpu {
namespace {

/// Shorter signals fill tiles better side by side.
constexpr std::int64_t shortest_row = 64;

}  // namespace

plugin::Conv with_rows(const plugin::Problem& problem) {
  plugin::Conv conv = planar(problem);
  if (problem.integers("stride").size() != 1 || conv.y.shape[3] < shortest_row) return conv;
  std::vector<Tensor*> images{&conv.x, &conv.y};
  if (conv.epilogue.addend) images.push_back(&*conv.epilogue.addend);
  if (std::ranges::any_of(images, [](const Tensor* each) { return std::abs(each->strides[0]) >= 1 << 29; }))
    return conv;
  for (Tensor* tensor : images) {
    std::swap(tensor->shape[0], tensor->shape[2]);
    std::swap(tensor->strides[0], tensor->strides[2]);
  }
  return conv;
}

std::string refusal_of_images(const Target& target, const plugin::Conv& conv) {
  if (std::string reason = refusal_of_direct(target, conv); !reason.empty()) return reason;
  if (conv.spatial_rank() != 2) return "takes one or two spatial dimensions, got 3";
  if (channel_width(conv.x, 8) != 8 || channel_width(conv.y, 8) != 8) {
    return fmt::format("needs x and y aligned, with their channels last and in multiples of 8, got {} and {}",
                       conv.x.shape[1], conv.y.shape[1]);
  }
  if (const std::int64_t stride = std::ranges::max(conv.stride); stride > longest_stride)
    return fmt::format("needs strides of at most {}, got {}", longest_stride, stride);
  return {};
}

std::string refusal_of_groups(const plugin::Conv& conv) {
  const std::int64_t channels = conv.w.shape[1];
  if (channels > 64 || (8 % channels != 0 && channels % 8 != 0)) {
    return fmt::format("needs 1, 2, 4 or a multiple of 8 channels in a group, up to 64, got {}", channels);
  }
  const StripSpec spec = strip_spec(conv);
  if (spec.unit_out() % 8 != 0 || spec.unit_out() > 64) {
    return fmt::format("needs {} channels to make a multiple of 8 outputs, up to 64, but a group has {}",
                       spec.unit_in(), spec.group_out);
  }
  if (spec.staging().columns > 96)
    return fmt::format("needs 16 outputs to read at most 96 columns, got {}", spec.staging().columns);
  return {};
}

StripSpec strip_spec(const plugin::Conv& conv) {
  StripSpec spec{.input = conv.x.dtype,
                 .filter = extent_of(conv.w.shape),
                 .stride = extent_of(conv.stride),
                 .dilation = extent_of(conv.dilation),
                 .group_in = static_cast<int>(conv.w.shape[1]),
                 .group_out = static_cast<int>(conv.w.shape[0] / conv.groups),
                 .warp_out = 8,
                 .warps = 0,
                 .columns = 16,
                 .stages = 2};
  spec.warps = spec.unit_out() / 8;
  return spec;
}

Config config_of(const StripSpec& spec, std::int64_t rows) {
  return {{"columns", spec.columns},
          {"rows", rows},
          {"warps", spec.warps},
          {"warp_out", spec.warp_out},
          {"stages", spec.stages}};
}

void configure(StripSpec& spec, const Config& config) {
  spec.warp_out = integer(config, "warp_out");
  spec.warps = integer(config, "warps");
  spec.columns = integer(config, "columns");
  spec.stages = integer(config, "stages");
}

std::vector<int> warp_counts(const plugin::Conv& conv, const StripSpec& spec) {
  const int per_unit = spec.unit_out() / spec.warp_out;
  const std::int64_t shares = conv.y.shape[1] / spec.warp_out;
  std::vector<int> counts;
  for (const int warps : {12, 8, 6, 4, 2}) {
    const int whole = round_up(warps, per_unit);
    if (whole <= 12 && (warps > 2 || shares <= 4) && 16 * round_up(shares, whole) <= 17 * shares &&
        std::ranges::count(counts, whole) == 0)
      counts.push_back(whole);
  }
  if (counts.empty())
    counts.push_back(static_cast<int>(std::min<std::int64_t>(shares, std::max(4 / per_unit, 1) * i64{per_unit})));
  return counts;
}

std::int64_t image_pitch(const plugin::Conv& conv) {
  const std::int64_t padded = conv.x.shape[3] + std::max(conv.padding[1], conv.padding_after[1]);
  return std::max(conv.y.shape[3], ceil_div(padded, conv.stride[1]));
}

std::int64_t line_tiles(const plugin::Conv& conv, std::int64_t pitch, const StripSpec& spec) {
  return ceil_div((conv.y.shape[0] - 1) * pitch + conv.y.shape[3], spec.columns);
}

}  // namespace strop::gpu
