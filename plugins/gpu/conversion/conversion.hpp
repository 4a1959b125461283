// Convolutions restated over packed, aligned copies of their tensors.
#pragma once

#include "gpu/conversion/copy.hpp"
#include "gpu/conversion/problem.hpp"

namespace strop::gpu {

/// The channels of the restated convolution. Those that it adds hold zeros.
struct Form {
  std::int64_t channels;
  std::int64_t filters;
  std::int64_t groups;
  bool patches = false;  ///< Each patch of x and w of the size of the stride becomes the channels of one pixel.
  bool planes = false;   ///< The images get their channels first instead of last, and the weights stay as they are.
  bool rivals_original = false;  ///< It may be worth its copies even to a family that takes the problem as it is.

  bool operator==(const Form&) const = default;
};

/// The forms worth offering to a family that wants one layout or the other, the most promising first.
std::vector<Form> channels_last_forms(const plugin::Conv& conv);
std::vector<Form> channels_first_forms(const plugin::Conv& conv);

/// A problem in another form, and the copies that lead there and back. A tensor that already suits is not copied.
class Conversion {
 public:
  /// Without `with_output`, the output and the residual stay where they are unless the form changes their shape.
  Conversion(const plugin::Problem& problem, const Form& form, bool with_output);

  plugin::Problem problem() const { return problem_.view(); }

  /// Whether it copies anything, and no more than the kernel can count and the workspace should hold.
  bool is_useful() const;

  std::vector<Copy> constants;  ///< Into the prepared buffer.
  std::vector<Copy> inputs;     ///< Into the workspace.
  std::vector<Copy> outputs;    ///< Out of it.
  std::size_t prepared_bytes = 0;
  std::size_t workspace_bytes = 0;

 private:
  void restate(Copy copy, Dims shape, std::vector<Copy>& list);

  ConvertedProblem problem_;
  bool planes_;
  double tensor_bytes_ = 0;
  bool feasible_ = true;
};

}  // namespace strop::gpu
