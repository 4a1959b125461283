// Pooling and resizing. `x` is N, C and one to three spatial dimensions, and a list has one value, or one for each of
// those. By default `y` is packed, with the type and the channel order of `x`.
#pragma once

#include <optional>

#include "strop/problem.hpp"

namespace strop {

enum class Pooling { max, average };

/// Takes either a `window` that slides, or the `size` of the output, to which the windows then adapt.
struct STROP_API Pool {
  Tensor x{};
  Pooling function = Pooling::max;
  Dims window{};
  Dims stride{};         ///< By default the window.
  Dims padding{};        ///< It is never the maximum.
  Dims padding_after{};  ///< By default the same.
  Dims dilation{};
  bool ceil_mode = false;      ///< The last window may reach beyond the padding, but does not start in it.
  bool count_padding = false;  ///< An average counts the padding as zeros.
  Dims size{};
  std::optional<Tensor> y{};

  /// The tensor `y`, given or inferred.
  Tensor output() const;
  /// Validates.
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

/// `nearest` lines up the pixels' first edges, and the others their centres.
enum class Interpolation { nearest, nearest_exact, linear };

struct STROP_API Resize {
  Tensor x{};
  Dims size{};
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;  ///< For `linear`: the centres of the first and of the last pixels coincide.
  std::optional<Tensor> y{};

  Tensor output() const;
  operator Problem() const;
  void describe(detail::Parts& parts) const;
};

}  // namespace strop
