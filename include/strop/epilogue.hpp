#pragma once

#include <concepts>
#include <optional>
#include <utility>

#include "strop/tensor.hpp"

namespace strop {

/// An epilogue's operand: absent, `true` for the usual tensor, or described in full.
class EpilogueOperand {
 public:
  EpilogueOperand() = default;
  EpilogueOperand(std::same_as<bool> auto present) : present_(present) {}
  EpilogueOperand(Tensor tensor) : present_(true), tensor_(std::move(tensor)) {}

  explicit operator bool() const { return present_; }
  const std::optional<Tensor>& tensor() const { return tensor_; }
  bool operator==(const EpilogueOperand&) const = default;

 private:
  bool present_ = false;
  std::optional<Tensor> tensor_;
};

/// `activation(sum * scale + bias + residual)`, computed in f32 and rounded once.
struct Epilogue {
  EpilogueOperand scale{};     ///< One value for each output channel. `true`: packed, of the output's type.
  EpilogueOperand bias{};      ///< Likewise.
  EpilogueOperand residual{};  ///< Broadcasts to the output. `true`: laid out as the output, which it may be.
  Activation activation = Activation::none;
  float slope = 0.01F;  ///< Of `leaky_relu` below zero.
  bool residual_after_activation = false;

  bool operator==(const Epilogue&) const = default;
};

}  // namespace strop
