// Inputs for a merge, and what std::merge makes of them.
#pragma once

#include "strop/measurement.hpp"
#include "strop/merge.hpp"
#include "support/dice.hpp"

namespace strop::test {

using Bytes = std::vector<std::byte>;

struct MergeSample {
  DType key = DType::i32;
  std::optional<DType> value{};
  bool descending = false;
  Bytes keys1{};
  Bytes keys2{};

  /// Draws and sorts both inputs. Their keys come from `distinct` random ones and the type's awkward ones: its
  /// extremes, zeros of both signs, infinities, NaNs, and keys that differ in their lowest bit.
  MergeSample& draw(std::int64_t size1, std::int64_t size2, std::int64_t distinct, Dice& dice);

  /// With packed tensors.
  Merge merge() const;

  /// The footprints of the operands of `problem`, which has these sizes: the inputs, with random values, and the
  /// outputs that std::merge gives.
  HostData solved(const Problem& problem) const;
};

}  // namespace strop::test
