#include "operations/conv/geometry.hpp"

#include <numeric>

#include "problem/fail.hpp"
#include "problem/layout.hpp"

namespace strop::detail {
namespace {

/// Strides, paddings and dilations stop here, so that sums of them and of sizes cannot overflow.
constexpr std::int64_t largest_setting = std::int64_t{1} << 60;

/// The stride of a dimension of size 1 decides only where no other can, so that a one-channel NHWC input still gives
/// an NHWC output.
bool is_channels_last(const Tensor& x) {
  std::size_t innermost = x.shape.size() - 1;
  for (std::size_t dim = 2; dim < x.shape.size() && x.shape[1] > 1; ++dim) {
    if (x.shape[dim] > 1) innermost = dim;
  }
  const double channel = std::abs(static_cast<double>(x.strides[1]));
  const double pixel = std::abs(static_cast<double>(x.strides[innermost]));
  return channel == pixel ? x.shape[1] == 1 : channel < pixel;
}

}  // namespace

ConvGeometry::ConvGeometry(const ConvRoles& roles, const Description& given, std::string_view name, const Tensor& image,
                           const Tensor& w)
    : roles_(roles),
      image_(name),
      rank_(spatial_rank(image, w)),
      stride_(per_dimension("stride", given.integers("stride"), 1)),
      padding_(per_dimension("padding", given.integers("padding"), 0)),
      padding_after_(given.integers("padding_after")),
      dilation_(per_dimension("dilation", given.integers("dilation"), 1)),
      groups_(given.integer("groups", 1)) {
  padding_after_ = padding_after_.empty() ? padding_ : per_dimension("padding_after", padding_after_, 0);
}

std::size_t ConvGeometry::spatial_rank(const Tensor& image, const Tensor& w) const {
  if (image.shape.size() < 3 || image.shape.size() > 5) {
    reject("{}: {} has shape {}, but needs N, C and one to three spatial dimensions", roles_.operation, image_,
           image.shape);
  }
  if (w.shape.size() != image.shape.size()) {
    reject("{}: {} has {} dimensions, but {} has {}", roles_.operation, image_, image.shape.size(), roles_.w,
           w.shape.size());
  }
  return image.shape.size() - 2;
}

Dims ConvGeometry::per_dimension(std::string_view name, const Dims& given, std::int64_t least) const {
  const std::string_view operation = roles_.operation;
  if (given.size() > 1 && given.size() != rank_) {
    reject("{}: {} has {} values, but {} has {} spatial dimensions", operation, name, given.size(), image_, rank_);
  }
  for (const std::int64_t value : given) {
    if (value < least) reject("{}: {} is {}, but must be at least {}", operation, name, value, least);
    if (value > largest_setting) reject("{}: {} is {}, which overflows 64-bit addressing", operation, name, value);
  }
  return given.size() == rank_ ? given : Dims(rank_, given.empty() ? least : given.front());
}

void ConvGeometry::check_filters(const Tensor& w) const {
  if (w.shape[0] % groups_ != 0) {
    reject("{}: {} has {} filters, which do not divide into {} groups", roles_.operation, roles_.w, w.shape[0],
           groups_);
  }
  if (std::count(w.shape.begin() + 2, w.shape.end(), 0) != 0) {
    reject("{}: {} has shape {}, but a filter needs at least one tap", roles_.operation, roles_.w, w.shape);
  }
}

__int128 ConvGeometry::reach(const Tensor& w, std::size_t dim) const {
  return static_cast<__int128>(w.shape[dim + 2] - 1) * dilation_[dim] + 1;
}

Dims ConvGeometry::shape_of_y(const Tensor& x, const Tensor& w) const {
  const std::string_view operation = roles_.operation;
  if (groups_ < 1) reject("{}: groups is {}, but must be at least 1", operation, groups_);
  if (x.shape[1] % groups_ != 0) {
    reject("{}: {} has {} channels, which do not divide into {} groups", operation, roles_.x, x.shape[1], groups_);
  }
  check_filters(w);
  if (x.shape[1] / groups_ != w.shape[1]) {
    reject("{}: {} has {} channels, but {} expects {} ({} groups of {})", operation, roles_.x, x.shape[1], roles_.w,
           static_cast<__int128>(groups_) * w.shape[1], groups_, w.shape[1]);
  }
  Dims shape = x.shape;
  shape[1] = w.shape[0];
  for (std::size_t dim = 0; dim < rank_; ++dim) {
    const std::int64_t input = x.shape[dim + 2];
    const std::int64_t padded = input + padding_[dim] + padding_after_[dim];
    if (reach(w, dim) > padded) {
      reject(
          "{}: in spatial dimension {} the filter reaches over {} ({} taps, dilation {}), but the padded input "
          "has {} ({} + {} + {})",
          operation, dim, reach(w, dim), w.shape[dim + 2], dilation_[dim], padded, padding_[dim], input,
          padding_after_[dim]);
    }
    shape[dim + 2] = (padded - static_cast<std::int64_t>(reach(w, dim))) / stride_[dim] + 1;
  }
  return shape;
}

Dims ConvGeometry::shape_of_x(const Tensor& y, const Tensor& w, const Dims& extra) const {
  const std::string_view operation = roles_.operation;
  if (groups_ < 1) reject("{}: groups is {}, but must be at least 1", operation, groups_);
  if (y.shape[1] != w.shape[0]) {
    reject("{}: {} has {} channels, but {} expects {}", operation, roles_.y, y.shape[1], roles_.w, w.shape[0]);
  }
  check_filters(w);
  Dims shape = y.shape;
  if (__builtin_mul_overflow(w.shape[1], groups_, &shape[1])) {
    reject("{}: {} groups of {} channels overflow 64-bit addressing", operation, groups_, w.shape[1]);
  }
  for (std::size_t dim = 0; dim < rank_; ++dim) {
    const __int128 whole = static_cast<__int128>(y.shape[dim + 2] - 1) * stride_[dim] + reach(w, dim) + extra[dim];
    if (whole > largest_setting || reach(w, dim) > largest_setting) {
      reject("{}: in spatial dimension {} the output overflows 64-bit addressing", operation, dim);
    }
    if (whole < padding_[dim] + padding_after_[dim]) {
      reject("{}: in spatial dimension {} the output has {} pixels, too few to cut {} + {} of padding from", operation,
             dim, whole, padding_[dim], padding_after_[dim]);
    }
    shape[dim + 2] = static_cast<std::int64_t>(whole) - padding_[dim] - padding_after_[dim];
  }
  return shape;
}

void ConvGeometry::check_addressing(const Tensor& image) const {
  for (std::size_t dim = 0; dim < rank_; ++dim) {
    const std::int64_t pixels = image.shape[dim + 2];
    const __int128 farthest = std::max({pixels + padding_[dim] + padding_after_[dim], stride_[dim], dilation_[dim]});
    if (pixels > 1 && farthest * std::abs(image.strides[dim + 2]) > largest_setting) {
      reject("{}: in spatial dimension {} the stride, padding or dilation overflows 64-bit addressing",
             roles_.operation, dim);
    }
  }
}

void ConvGeometry::add_attributes(ProblemBuilder& problem) const {
  problem.attribute("stride", stride_);
  problem.attribute("padding", padding_);
  problem.attribute("padding_after", padding_after_);
  problem.attribute("dilation", dilation_);
  problem.attribute("groups", {groups_});
}

Tensor packed_like(const Tensor& image, Dims shape) {
  return (is_channels_last(image) ? channels_last : row_major)(image.dtype, std::move(shape));
}

double conv_flops(const ConvRoles& roles, const Problem& problem) {
  const Tensor& w = problem.tensor(roles.w);
  return std::accumulate(w.shape.begin() + 1, w.shape.end(),
                         2.0 * static_cast<double>(element_count(problem.tensor(roles.y))), std::multiplies<double>());
}

// A stride that is longer than the filter skips part of x, if that is an input.
double conv_least_bytes(const ConvRoles& roles, const Problem& problem) {
  const auto& [name, x, output] = *problem.find(roles.x);
  double share = 1;
  for (std::size_t dim = 2; dim < x.shape.size() && !output; ++dim) {
    const double taps = static_cast<double>(problem.tensor(roles.y).shape[dim]) *
                        static_cast<double>(problem.tensor(roles.w).shape[dim]);
    if (taps < static_cast<double>(x.shape[dim])) share *= taps / static_cast<double>(x.shape[dim]);
  }
  return operand_bytes(problem) - (1 - share) * distinct_bytes(x);
}

int conv_dimensions(const Problem& problem) { return static_cast<int>(problem.operands()[0].tensor.shape.size()) - 2; }

bool conv_has_layout(const Problem& problem, std::string_view layout) {
  const int rank = conv_dimensions(problem);
  const auto* known = std::ranges::find(conv_layouts, layout, &LayoutSchema::name);
  if (known == conv_layouts.end() || known->dimensions != rank) return false;
  Dims order(rank + 2);
  std::iota(order.begin(), order.end(), 0);
  if (layout.ends_with('c')) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return has_order(problem.operands()[0].tensor, order);
}

}  // namespace strop::detail
