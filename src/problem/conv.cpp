#include "strop/conv.hpp"

#include <array>
#include <numeric>

#include "problem/fail.hpp"
#include "problem/layout.hpp"
#include "problem/operation.hpp"

namespace strop {
namespace {

using namespace detail;

/// Strides, paddings and dilations stop here, so that sums of them and of sizes cannot overflow.
constexpr std::int64_t largest_setting = std::int64_t{1} << 60;

struct Window {
  Dims stride;
  Dims padding;
  Dims padding_after;
  Dims dilation;
};

Dims per_dimension(std::string_view name, const Dims& given, std::size_t rank, std::int64_t least) {
  if (given.size() > 1 && given.size() != rank) {
    reject("conv: {} has {} values, but x has {} spatial dimensions", name, given.size(), rank);
  }
  for (const std::int64_t value : given) {
    if (value < least) reject("conv: {} is {}, but must be at least {}", name, value, least);
    if (value > largest_setting) reject("conv: {} is {}, which overflows 64-bit addressing", name, value);
  }
  return given.size() == rank ? given : Dims(rank, given.empty() ? least : given.front());
}

Window window_of(const Conv& conv, const Tensor& x, const Tensor& w) {
  if (x.shape.size() < 3 || x.shape.size() > 5) {
    reject("conv: x has shape {}, but needs N, C and one to three spatial dimensions", x.shape);
  }
  if (w.shape.size() != x.shape.size()) {
    reject("conv: x has {} dimensions, but w has {}", x.shape.size(), w.shape.size());
  }
  const std::size_t rank = x.shape.size() - 2;
  return {per_dimension("stride", conv.stride, rank, 1), per_dimension("padding", conv.padding, rank, 0),
          per_dimension("padding_after", conv.padding_after.empty() ? conv.padding : conv.padding_after, rank, 0),
          per_dimension("dilation", conv.dilation, rank, 1)};
}

void check_channels(const Tensor& x, const Tensor& w, std::int64_t groups) {
  if (groups < 1) reject("conv: groups is {}, but must be at least 1", groups);
  if (x.shape[1] % groups != 0) {
    reject("conv: x has {} channels, which do not divide into {} groups", x.shape[1], groups);
  }
  if (w.shape[0] % groups != 0) {
    reject("conv: w has {} filters, which do not divide into {} groups", w.shape[0], groups);
  }
  if (x.shape[1] / groups != w.shape[1]) {
    reject("conv: x has {} channels, but w expects {} ({} groups of {})", x.shape[1],
           static_cast<__int128>(groups) * w.shape[1], groups, w.shape[1]);
  }
}

Dims output_shape(const Tensor& x, const Tensor& w, const Window& window) {
  Dims shape = x.shape;
  shape[1] = w.shape[0];
  for (std::size_t dim = 0; dim < window.stride.size(); ++dim) {
    const std::int64_t input = x.shape[dim + 2];
    const std::int64_t filter = w.shape[dim + 2];
    if (filter == 0) reject("conv: w has shape {}, but a filter needs at least one tap", w.shape);
    const std::int64_t padded = input + window.padding[dim] + window.padding_after[dim];
    const __int128 reach = static_cast<__int128>(filter - 1) * window.dilation[dim] + 1;
    if (reach > padded) {
      reject(
          "conv: in spatial dimension {} the filter reaches over {} ({} taps, dilation {}), but the padded input "
          "has {} ({} + {} + {})",
          dim, reach, filter, window.dilation[dim], padded, window.padding[dim], input, window.padding_after[dim]);
    }
    const __int128 farthest = std::max({padded, window.stride[dim], window.dilation[dim]});
    if (input > 1 && farthest * std::abs(x.strides[dim + 2]) > largest_setting) {
      reject("conv: in spatial dimension {} the stride, padding or dilation overflows 64-bit addressing", dim);
    }
    shape[dim + 2] = (padded - static_cast<std::int64_t>(reach)) / window.stride[dim] + 1;
  }
  return shape;
}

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

Tensor output_of(const Conv& conv, const Tensor& x, const Tensor& w, const Window& window) {
  check_channels(x, w, conv.groups);
  Dims shape = output_shape(x, w, window);
  if (!conv.y) {
    return validated({"conv", "y"}, (is_channels_last(x) ? channels_last : row_major)(x.dtype, std::move(shape)));
  }
  if (conv.y->shape != shape) reject("conv: y has shape {}, but the convolution gives {}", conv.y->shape, shape);
  return validated({"conv", "y"}, *conv.y);
}

double flops(const Problem& problem) {
  const Tensor& w = problem.tensor("w");
  return std::accumulate(w.shape.begin() + 1, w.shape.end(),
                         2.0 * static_cast<double>(element_count(problem.tensor("y"))), std::multiplies<double>());
}

/// A stride that is longer than the filter skips part of the input.
double least_bytes(const Problem& problem) {
  const Tensor& x = problem.tensor("x");
  double share = 1;
  for (std::size_t dim = 2; dim < x.shape.size(); ++dim) {
    const double taps =
        static_cast<double>(problem.tensor("y").shape[dim]) * static_cast<double>(problem.tensor("w").shape[dim]);
    if (taps < static_cast<double>(x.shape[dim])) share *= taps / static_cast<double>(x.shape[dim]);
  }
  return operand_bytes(problem) - (1 - share) * distinct_bytes(x);
}

int dimensions(const Problem& problem) { return static_cast<int>(problem.tensor("x").shape.size()) - 2; }

bool has_layout(const Problem& problem, std::string_view layout) {
  constexpr std::array<std::string_view, 3> first{"ncw", "nchw", "ncdhw"};
  constexpr std::array<std::string_view, 3> last{"nwc", "nhwc", "ndhwc"};
  const int rank = dimensions(problem);
  if (layout != first[rank - 1] && layout != last[rank - 1]) return false;
  Dims order(rank + 2);
  std::iota(order.begin(), order.end(), 0);
  if (layout == last[rank - 1]) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return has_order(problem.tensor("x"), order);
}

constexpr Operation operation{"conv", "w", "residual", flops, least_bytes, dimensions, has_layout};

}  // namespace

Tensor Conv::output() const {
  const Tensor input = validated({"conv", "x"}, x);
  const Tensor filter = validated({"conv", "w"}, w);
  return output_of(*this, input, filter, window_of(*this, input, filter));
}

Conv::operator Problem() const {
  Tensor input = validated({"conv", "x"}, x);
  Tensor filter = validated({"conv", "w"}, w);
  Window window = window_of(*this, input, filter);
  Tensor result = output_of(*this, input, filter, window);
  const bool narrowed = tf32 && input.dtype == f32 && filter.dtype == f32;

  ProblemBuilder problem(operation);
  problem.input("x", std::move(input));
  problem.input("w", std::move(filter));
  problem.channel_vector("scale", epilogue.scale, result.shape[1], result.dtype);
  problem.channel_vector("bias", epilogue.bias, result.shape[1], result.dtype);
  if (epilogue.residual) {
    const Role role{"conv", "residual"};
    const std::optional<Tensor>& given = epilogue.residual.tensor();
    problem.input("residual", given ? broadcast(role, validated(role, *given), result.shape) : result);
  }
  problem.output("y", std::move(result));
  problem.attribute("stride", std::move(window.stride));
  problem.attribute("padding", std::move(window.padding));
  problem.attribute("padding_after", std::move(window.padding_after));
  problem.attribute("dilation", std::move(window.dilation));
  problem.attribute("groups", {groups});
  problem.activation(epilogue);
  problem.flag("residual_after_activation",
               epilogue.residual_after_activation && epilogue.residual && epilogue.activation != Activation::none);
  problem.flag("tf32", narrowed);
  return problem.finish();
}

}  // namespace strop
