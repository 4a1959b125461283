#pragma once

#include "strop/plugin/problem.hpp"

namespace strop::gpu {

/// A copy of a problem whose tensors and attributes can be replaced. Every tensor keeps its slot.
class ConvertedProblem {
 public:
  explicit ConvertedProblem(const plugin::Problem& problem);
  ConvertedProblem(const ConvertedProblem&) = delete;
  ConvertedProblem& operator=(const ConvertedProblem&) = delete;
  ~ConvertedProblem() = default;

  void replace(const plugin::Operand& operand);
  void replace(std::string_view attribute, Dims values);

  plugin::Problem view() const { return plugin::Problem(raw_); }

 private:
  struct OwnedTensor {
    std::string name;
    Tensor tensor;
    strop_tensor raw;
  };

  struct OwnedAttribute {
    std::string name;
    std::string text;
    Dims values;
    strop_attribute raw;
  };

  std::string operation_;
  std::vector<OwnedTensor> tensors_;
  std::vector<OwnedAttribute> attributes_;
  std::vector<std::string> scalars_;
  std::vector<const strop_tensor*> tensor_list_;
  std::vector<const strop_attribute*> attribute_list_;
  std::vector<const char*> scalar_list_;
  strop_problem raw_{};
};

}  // namespace strop::gpu
