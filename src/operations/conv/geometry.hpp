// The rules that every kind of convolution shares, in the words of the forward one.
#pragma once

#include <array>

#include "problem/builder.hpp"

namespace strop::detail {

/// What an operation calls the tensors of the forward convolution that it belongs to.
struct ConvRoles {
  std::string_view operation;
  std::string_view x;
  std::string_view w;
  std::string_view y;
};

/// A convolution's settings, validated, with one value for each spatial dimension.
class ConvGeometry {
 public:
  /// `image` is a validated input with channels and pixels, under its name.
  ConvGeometry(const ConvRoles& roles, const Description& given, std::string_view name, const Tensor& image,
               const Tensor& w);

  /// A list as the caller may give it; `least` is also the default.
  Dims per_dimension(std::string_view name, const Dims& given, std::int64_t least) const;

  Dims shape_of_y(const Tensor& x, const Tensor& w) const;
  /// The shape of x that the taps just reach, made larger by `extra`.
  Dims shape_of_x(const Tensor& y, const Tensor& w, const Dims& extra) const;
  /// Refuses a dimension in which a step over `image`'s pixels could overflow.
  void check_addressing(const Tensor& image) const;

  void add_attributes(ProblemBuilder& problem) const;

 private:
  std::size_t spatial_rank(const Tensor& image, const Tensor& w) const;
  void check_filters(const Tensor& w) const;
  __int128 reach(const Tensor& w, std::size_t dim) const;

  ConvRoles roles_;
  std::string_view image_;
  std::size_t rank_;
  Dims stride_;
  Dims padding_;
  Dims padding_after_;
  Dims dilation_;
  std::int64_t groups_;
};

/// A packed tensor with the type and the channel order of `image`.
Tensor packed_like(const Tensor& image, Dims shape);

/// Channels last, then channels first, for one to three dimensions.
inline constexpr auto conv_layouts =
    std::to_array<LayoutSchema>({{"nwc", 1}, {"ncw", 1}, {"nhwc", 2}, {"nchw", 2}, {"ndhwc", 3}, {"ncdhw", 3}});

double conv_flops(const ConvRoles& roles, const Problem& problem);
double conv_least_bytes(const ConvRoles& roles, const Problem& problem);
int conv_dimensions(const Problem& problem);
/// Whether the problem's first operand has this layout.
bool conv_has_layout(const Problem& problem, std::string_view layout);

}  // namespace strop::detail
