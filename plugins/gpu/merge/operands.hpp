#pragma once

#include "gpu/merge/operands_spec.hpp"
#include "gpu/runtime/family.hpp"

namespace strop::gpu {

inline MergeOperands merge_operands(const plugin::Merge& problem, const Arguments& arguments) {
  const auto array = [&](const Operand& operand) { return MergeArray{operand.address(arguments), operand.strides[0]}; };
  const auto column = [&](const plugin::Merge::Column& of) {
    return MergeColumn{array(of.first), array(of.second), array(of.out)};
  };
  return {column(problem.keys), problem.values ? column(*problem.values) : MergeColumn{}, problem.size1(),
          problem.size2()};
}

}  // namespace strop::gpu
