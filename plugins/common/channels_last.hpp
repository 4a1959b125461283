#pragma once

#include "strop/plugin/norm.hpp"

namespace strop {

/// A group norm whose tensors are image, pixel and channel. The channels of each are neighbours, or all the same.
struct ChannelsLast {
  plugin::Norm norm;
  std::int64_t groups = norm.x.shape[1];
  std::int64_t group_channels = norm.x.shape[2];

  explicit ChannelsLast(const plugin::Problem& problem) : norm(problem) {
    norm.for_each_tensor([&](Tensor& tensor) {
      tensor.shape = {tensor.shape[0], tensor.shape[3], groups * group_channels};
      tensor.strides = {tensor.strides[0], tensor.strides[3], tensor.strides[2]};
    });
  }

  /// Why a group norm does not have that form; empty if it does.
  static std::string refusal(const plugin::Problem& problem) {
    plugin::Norm norm(problem);
    if (norm.x.shape.size() != 4 || count_of(norm.x) == 0) return "needs pixels at even distances";
    bool packed = norm.x.strides[2] == 1;
    norm.for_each_tensor([&](const Tensor& tensor) { packed &= tensor.strides[2] == 0 || tensor.strides[2] == 1; });
    return packed ? "" : "needs channels last";
  }

  std::int64_t images() const { return norm.x.shape[0]; }
  std::int64_t pixels() const { return norm.x.shape[1]; }
  std::int64_t channels() const { return norm.x.shape[2]; }
};

}  // namespace strop
