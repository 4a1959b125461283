#include "gpu/conversion/problem.hpp"

#include <algorithm>

namespace strop::gpu {

ConvertedProblem::ConvertedProblem(const plugin::Problem& problem)
    : operation_(problem.operation()),
      tensors_(problem.raw().tensor_count),
      attributes_(problem.raw().attribute_count),
      scalars_(problem.raw().scalar_names, problem.raw().scalar_names + problem.raw().scalar_count) {
  for (OwnedTensor& owned : tensors_) {
    owned.raw = *problem.raw().tensors[tensor_list_.size()];
    owned.name = owned.raw.name;
    owned.raw.name = owned.name.c_str();
    replace(problem.operand(owned.name));
    tensor_list_.push_back(&owned.raw);
  }
  for (OwnedAttribute& owned : attributes_) {
    const strop_attribute& given = *problem.raw().attributes[attribute_list_.size()];
    owned.name = given.name;
    owned.text = given.text;
    replace(owned.name, Dims(given.values, given.values + given.count));
    attribute_list_.push_back(&owned.raw);
  }
  for (const std::string& name : scalars_) scalar_list_.push_back(name.c_str());
  raw_ = {sizeof(strop_problem),  operation_.c_str(),     tensor_list_.size(), tensor_list_.data(),
          attribute_list_.size(), attribute_list_.data(), scalar_list_.size(), scalar_list_.data()};
}

void ConvertedProblem::replace(const plugin::Operand& operand) {
  auto& [name, tensor, raw] = tensors_[operand.slot];
  tensor = static_cast<const Tensor&>(operand);
  const std::uint32_t flags = (raw.flags & ~STROP_TENSOR_CONSTANT) | (tensor.constant ? STROP_TENSOR_CONSTANT : 0U);
  raw = {sizeof(strop_tensor),
         name.c_str(),
         name_of(tensor.dtype).data(),
         tensor.shape.size(),
         tensor.shape.data(),
         tensor.strides.data(),
         tensor.alignment,
         flags};
}

void ConvertedProblem::replace(std::string_view attribute, Dims values) {
  OwnedAttribute& owned = *std::ranges::find(attributes_, attribute, &OwnedAttribute::name);
  owned.values = std::move(values);
  owned.raw = {sizeof(strop_attribute), owned.name.c_str(), owned.values.size(), owned.values.data(),
               owned.text.c_str()};
}

}  // namespace strop::gpu
